"""An MCP server with no SDK, so that it can say odd things. Its first argument is what it says."""

import json
import os
import sys

said = json.loads(sys.argv[1])
for request in map(json.loads, sys.stdin.buffer):
    seen = {"params": request.get("params"), "argv": sys.argv[2:], "env": dict(os.environ)}
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "raw", "version": "0"},
            "instructions": said.get("instructions", ""),
        },
        "tools/list": {"tools": said["tools"]},
        "tools/call": said.get("result")
        or {"content": [{"type": "text", "text": json.dumps(seen)}]},
    }
    known = request["method"] in results
    body = (
        {"result": results[request["method"]]}
        if known
        else {"error": {"code": -32601, "message": "?"}}
    )
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
