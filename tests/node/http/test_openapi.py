import json


async def test_no_schema_has_false_for_its_items(node):
    description = json.loads((await node.get("/openapi.json")).body)
    pair = description["components"]["schemas"]["BlockEvidence"]["properties"]["headers"]["items"]
    assert (pair["minItems"], pair["maxItems"], len(pair["prefixItems"])) == (2, 2, 2)
    assert '"items": false' not in json.dumps(description)
