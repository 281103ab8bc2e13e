"""ai.onnx.ml, with random attributes, against ONNX Runtime."""

import random
import subprocess
from collections import defaultdict

import numpy as np
import onnx
import pytest
from harness import Call, f32, i64
from onnx import helper
from small_models import agree, every_result, normal, save

pytestmark = pytest.mark.portable

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
VALUES = [-np.inf, -1.0, -0.0, 0.0, 0.5, 2.0, np.inf]


def model_of(*nodes, element="float"):
    """Each node is (op, inputs, outputs, attributes)."""
    model = every_result(f"{element}[N, 4] x", "")
    for op, inputs, outputs, attributes in nodes:
        model.graph.node.append(
            helper.make_node(op, inputs.split(), outputs.split(), domain="ai.onnx.ml", **attributes)
        )
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs.split())
    return model


def random_trees(pick, voter, targets_of):
    lists = defaultdict(list)

    def grow(tree, depth):
        number, position = lists["nodes_treeids"].count(tree), len(lists["nodes_treeids"])
        is_leaf = depth == 0 or pick(range(4)) == 0
        fields = {"treeids": tree, "nodeids": number, "featureids": pick(range(4))}
        fields |= {"modes": "LEAF" if is_leaf else f"BRANCH_{pick(MODES)}", "values": pick(VALUES)}
        fields |= {"truenodeids": 0, "falsenodeids": 0, "missing_value_tracks_true": pick([0, 1])}
        for name, value in fields.items():
            lists[f"nodes_{name}"].append(value)
        for side in [] if is_leaf else ["true", "false"]:
            lists[f"nodes_{side}nodeids"][position] = grow(tree, depth - 1)
        for target in targets_of(tree) if is_leaf else []:
            vote = {"treeids": tree, "nodeids": number, "ids": target}
            for name, value in {**vote, "weights": pick(range(-999, 999)) / 1024}.items():
                lists[f"{voter}_{name}"].append(value)
        return number

    for tree in range(19):
        grow(tree, pick([1, 3, 6]))
    return dict(lists)


def edge_feeds(rng):
    return [{"x": f32(rng.choice([*VALUES, np.nan, 0.25], (n, 4)))} for n in (1, 70)]


@pytest.mark.parametrize("seed, aggregate", list(enumerate(["SUM", "AVERAGE", "MIN", "MAX"])))
def test_regression_trees(opgraph, rng, seed, aggregate):
    targets_of = (lambda tree: [tree % 3]) if seed % 2 else (lambda tree: [0, 1 + tree % 2])
    trees = random_trees(random.Random(seed).choice, "target", targets_of)
    options = {"n_targets": 3, "aggregate_function": aggregate, "base_values": [1.0, 2.0, 3.0]}
    model = model_of(("TreeEnsembleRegressor", "x", "y", trees | options))
    agree(opgraph, model, *edge_feeds(rng))


@pytest.mark.parametrize(
    "labels, voted, transform",
    [([5, 1, 9], [0, 1, 2], "SOFTMAX"), ([0, 1], [0], "LOGISTIC"), ([0, 1], [0], "NONE")],
)
def test_classifying_trees(opgraph, rng, labels, voted, transform):
    trees = random_trees(random.Random(1).choice, "class", lambda _: voted)
    if transform == "NONE":
        trees["class_weights"] = [abs(weight) / 10 for weight in trees["class_weights"]]
    options = {"classlabels_int64s": labels, "post_transform": transform}
    model = model_of(("TreeEnsembleClassifier", "x", "y p", trees | options))
    agree(opgraph, model, *edge_feeds(rng))


@pytest.mark.parametrize(
    "change, message",
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "a tree has a cycle"),
        ({"nodes_truenodeids": [7, 0, 0]}, "'nodes_truenodeids' names a node that does not exist"),
        ({"nodes_values": [1.0]}, "'nodes_values' is missing or too short"),
        ({"nodes_featureids": [4, 0, 0]}, "the trees test 5 features, but there are 4"),
        ({"target_ids": [0, 1]}, "'target_ids' has an entry that is out of range"),
    ],
)
def test_damaged_trees_are_refused(opgraph, change, message):
    nodes = {"treeids": [0] * 3, "nodeids": [0, 1, 2], "featureids": [0] * 3, "values": [0.0] * 3}
    nodes |= {"modes": ["BRANCH_LT", "LEAF", "LEAF"]}
    nodes |= {"truenodeids": [1, 0, 0], "falsenodeids": [2, 0, 0]}
    votes = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 0], "weights": [1.0, 2.0]}
    tree = {f"nodes_{k}": v for k, v in nodes.items()} | {
        f"target_{k}": v for k, v in votes.items()
    }
    path = save(opgraph, model_of(("TreeEnsembleRegressor", "x", "y", tree | change)))
    assert message in opgraph("check", path, status=1).stderr


def test_linear_models_and_preprocessing(opgraph, rng):
    def weights(count):
        return {"coefficients": normal(rng, 4 * count), "intercepts": normal(rng, count)}

    nodes = [
        (
            "LinearClassifier",
            "x",
            f"y{t} p{t}",
            {"classlabels_ints": [4, 2, 7], "post_transform": t},
        )
        for t in ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")
    ]
    nodes = [(*node[:3], node[3] | weights(3)) for node in nodes]
    nodes += [("Normalizer", "x", f"y{norm}", {"norm": norm}) for norm in ("MAX", "L1", "L2")]
    nodes += [
        ("LinearClassifier", "x", "y_two p_two", {"classlabels_ints": [4, 2], **weights(1)}),
        (
            "LinearClassifier",
            "x",
            "y_odds p_odds",
            {"classlabels_ints": [4, 2], "post_transform": "LOGISTIC", **weights(1)},
        ),
        ("LinearRegressor", "x", "y_line", {"targets": 2, **weights(2)}),
        ("Scaler", "x", "y_scaled", {"offset": normal(rng, 4), "scale": normal(rng, 4)}),
        ("Binarizer", "x", "y_bits", {"threshold": 0.5}),
        ("FeatureVectorizer", "x y_line", "y_joined", {"inputdimensions": [3, 4]}),
        ("Imputer", "y_bits", "y_filled", {"imputed_value_floats": [5.0, 6.0, 7.0, 8.0]}),
    ]
    agree(opgraph, model_of(*nodes), {"x": normal(rng, 9, 4)})


def test_doubles_are_scaled_before_they_are_rounded(opgraph):
    scaler = ("Scaler", "x", "y", {"offset": [2.0**31], "scale": [2.0]})
    agree(opgraph, model_of(scaler, element="double"), {"x": 2.0**31 + np.arange(4.0)[None]})


def test_encoders(opgraph, rng):
    keys = {"keys_int64s": [3, -1, 2], "values_floats": [0.5, 1.5, 2.5], "default_float": 9.0}
    model = model_of(
        ("LabelEncoder", "x", "y_coded", keys),
        ("OneHotEncoder", "x", "y_hot", {"cats_int64s": [2, 0, 3]}),
        element="int64",
    )
    agree(opgraph, model, {"x": rng.integers(-2, 5, (6, 4))})


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_support_vector_machines(opgraph, rng, kernel):
    def machine(rows, rho, vectors):
        shapes = {"coefficients": rows * vectors, "rho": rho, "support_vectors": 4 * vectors}
        options = {"kernel_type": kernel, "kernel_params": [0.2, 0.5, 3.0]}
        return options | {name: normal(rng, size) for name, size in shapes.items()}

    def classifier(counts, has_chances):
        pairs = len(counts) * (len(counts) - 1) // 2
        options = {"vectors_per_class": counts, "classlabels_ints": [8, 3, 5, 1][: len(counts)]}
        if has_chances:
            options |= {"prob_a": normal(rng, pairs) / 3, "prob_b": normal(rng, pairs)}
        name = f"{len(counts)}{has_chances}"
        options |= machine(len(counts) - 1, pairs, sum(counts))
        return "SVMClassifier", "x", f"y{name} p{name}", options

    nodes = [classifier(c, chances) for c in ([2, 3], [3, 1, 2, 2]) for chances in (False, True)]
    logistic = classifier([2, 3], False)[3] | {"post_transform": "LOGISTIC"}
    nodes.append(("SVMClassifier", "x", "y_odds p_odds", logistic))
    nodes.append(("SVMRegressor", "x", "y", machine(1, 1, 5) | {"n_supports": 5}))
    agree(opgraph, model_of(*nodes), {"x": normal(rng, 7, 4)})


def test_string_labels_are_indices_with_names_in_the_header(opgraph):
    names = ["cat", 'a "dog" */ ??/', "naïve"]
    options = {"classlabels_strings": names, "coefficients": np.eye(3, 4, dtype="f").ravel()}
    model = model_of(
        ("LinearClassifier", "x", "label scores", options),
        ("ZipMap", "scores", "by_name", {"classlabels_strings": names}),
    )
    model.graph.node.append(helper.make_node("Identity", ["label"], ["y"]))
    model.graph.output.append(helper.make_tensor_value_info("y", onnx.TensorProto.STRING, [None]))
    x, path = f32([[0, 2, 1, 9], [0, 1, 2, 9]]), save(opgraph, model)
    (got,) = opgraph.build(path).run([Call("model", {"x": x})])
    np.testing.assert_array_equal(got["y"], i64([1, 2]), strict=True)
    np.testing.assert_array_equal(got["by_name"], x[:, :3])

    opgraph("build", path, "-o", "libmodel.so")
    (opgraph.folder / "main.c").write_text("""#include "model.h"\n#include <stdio.h>
        int main(void) {
            static const char *const names[] = model_y_NAMES;
            for (int i = 0; i < 3; i++) puts(names[i]);
        }""")
    subprocess.run(["cc", "-std=c11", "-Wall", "-Werror", "main.c"], cwd=opgraph.folder, check=True)
    assert subprocess.check_output(opgraph.folder / "a.out").decode().splitlines() == names


def test_the_probit_of_trees_that_vote_for_one_class(opgraph):
    stump = {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [0, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [0.0, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "class_treeids": [0, 0],
        "class_nodeids": [1, 2],
        "class_ids": [0, 0],
        "class_weights": [0.2, 0.8],
        "classlabels_int64s": [10, 20],
        "post_transform": "PROBIT",
    }
    model = model_of(("TreeEnsembleClassifier", "x", "label scores", stump))
    [got] = opgraph.build(save(opgraph, model)).run(
        [Call("model", {"x": f32([[-1] * 4, [1] * 4])})]
    )
    assert got["label"].tolist() == [10, 20]
    np.testing.assert_allclose(got["scores"], [[0.8416, -0.8416], [-0.8416, 0.8416]], 1e-3)
