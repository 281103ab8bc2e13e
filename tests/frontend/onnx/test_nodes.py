"""The node tests of the onnx package."""

import node_suite


def test_node_tests(opgraph):
    outcomes = node_suite.run_all(opgraph.binary)
    orderly = (node_suite.PASSED, node_suite.REFUSED)
    assert [f"{o.name}: {o.detail}" for o in outcomes if o.verdict not in orderly] == []
    plain = [outcome.verdict for outcome in outcomes if outcome.is_plain]
    assert plain.count(node_suite.PASSED) >= 0.98 * len(plain) > 1900
    assert node_suite.table(outcomes) == node_suite.TABLE.read_text(), (
        "the table is stale: run python tests/frontend/onnx/node_suite.py"
    )
