import re
from typing import Any

from toolkit.core.tools import BaseTool
from toolkit.course.exercises import exercise, require
from toolkit.course.trying import (
    called,
    described_tool,
    require_equal,
    require_refusal,
    require_result,
)
from toolkit.util.language import tr, translatable


@exercise(
    "2.1",
    answer="to_metres",
    hint=translatable(
        'Literal["inch", "foot", "mile"] lists the choices. An "Args:" section in the '
        "docstring describes the parameters."
    ),
)
def to_metres(answer: Any) -> None:
    tool = described_tool(answer, "length", "unit")
    for name, schema in tool.args.items():
        require(
            schema.get("description"),
            tr("The model is told nothing about {name}. Describe it.", name=name),
        )
    require_refusal(tool, {"length": 1, "unit": "yard"}, tr("Put the choices in the type."))
    require_refusal(tool, {"length": "long", "unit": "inch"}, tr("Give length a type."))
    for length, unit, metres in [(10, "inch", 0.254), (2.5, "foot", 0.762), (1, "mile", 1609.344)]:
        require_result(tool, {"length": length, "unit": unit}, metres)


def _has_numbers(text: str, *numbers: int) -> bool:
    return set(map(str, numbers)) <= set(re.findall(r"\d+", text))


@exercise(
    "2.2",
    answer="reserve_room",
    hint=translatable(
        "Field(ge=1, le=12) sets limits. Use it in a pydantic class given as "
        "args_schema, or inside Annotated[int, ...]."
    ),
)
def reserve_room(answer: Any) -> None:
    tool = described_tool(answer, "people", "minutes")
    for people, minutes in [(1, 15), (12, 120), (7, 45)]:
        message = called(tool, {"people": people, "minutes": minutes})
        require(
            message.status == "success" and _has_numbers(message.content, people, minutes),
            tr(
                "people={people} and minutes={minutes} are allowed, and the result should "
                "repeat both. It is: {content}",
                people=people,
                minutes=minutes,
                content=message.content,
            ),
        )
    default = called(tool, {"people": 4})
    require(
        default.status == "success" and _has_numbers(default.content, 30),
        tr(
            "Without minutes, the room should be reserved for 30. The result is: {content}",
            content=default.content,
        ),
    )
    for people, minutes in [(0, 30), (13, 30), (4, 14), (4, 121)]:
        advice = tr("A limit in a Field is both shown to the model and enforced.")
        require_refusal(tool, {"people": people, "minutes": minutes}, advice)


@exercise(
    "2.3",
    answer="order_total",
    hint=translatable(
        "Write a pydantic class for one line, and give the parameter the type "
        "list[ThatClass]. The function then gets instances: line.price, not "
        "line['price']."
    ),
)
def order_total(answer: Any) -> None:
    tool = described_tool(answer, "lines")
    require_refusal(tool, {"lines": [{"price": 2}]}, tr("A plain dict has no required fields."))
    require_refusal(tool, {"lines": [{"price": 2, "quantity": 0}]}, tr("A quantity is 1 or more."))
    require_refusal(tool, {"lines": [{"price": 2, "quantity": 1.5}]}, tr("A quantity is an int."))
    lines = [{"price": 2.5, "quantity": 4}, {"price": 1, "quantity": 3}]
    require_result(tool, {"lines": lines}, 13)
    require_result(tool, {"lines": []}, 0)


@exercise(
    "2.4",
    answer="TicketMachine",
    hint=translatable(
        "Subclass BaseTool, set name and description, and keep the count on self in _run."
    ),
)
def ticket_machine(answer: Any) -> None:
    is_subclass = isinstance(answer, type) and issubclass(answer, BaseTool)
    require(is_subclass, tr("TicketMachine should be a subclass of BaseTool, not an instance."))
    first, second = described_tool(answer()), described_tool(answer())
    require_equal(first.name, "take_ticket", tr("The tool's name"))
    tickets = [called(first, {}).content for _ in range(3)]
    require_equal(tickets, ["1", "2", "3"], tr("Three tickets from a new machine"))
    require_equal(
        called(second, {}).content, "1", tr("A second machine counts by itself. Its first")
    )
