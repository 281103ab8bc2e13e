"""The node tests of the onnx package."""

import node_suite


def test_node_tests(opgraph):
    outcomes = node_suite.run_all(opgraph.binary)
    orderly = (node_suite.PASSED, node_suite.REFUSED)
    assert [f"{o.name}: {o.detail}" for o in outcomes if o.verdict not in orderly] == []
    assert sum(outcome.verdict == node_suite.PASSED for outcome in outcomes) >= 1200
    assert node_suite.table(outcomes) == node_suite.TABLE.read_text(), (
        "the table is stale: run python tests/frontend/onnx/node_suite.py"
    )
