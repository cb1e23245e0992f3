"""ulna conform passes sound backends, and finds each kind of planted flaw."""

import re

import pytest

from harness.build import BUILD
from harness.command import PLANTED, ROOT, failure, ulna, ulna_json

FLAWED = ("conform", "flawed", "--plugin", BUILD / "tests/plugins/flawed.so")
# These relabel a tensor, are made of other layers, or are carried out by the session.
NEVER_RUN = """identity reshape squeeze unsqueeze bitcast shape rank stack batch_norm
    if while switch merge stand_in fused precompiled copy random_key"""


def flawed(flaw, case, *words, code):
    return ulna_json(*FLAWED, "--option", f"flawed.flaw={flaw}", "--only", case, *words, code=code)


def test_ref_passes_on_every_operator_that_a_backend_can_be_given():
    result = ulna_json("conform", "ref", "--rounds", 1)
    declared = re.findall(r"ULNA_OP_(\w+)", (ROOT / "include/ulna/layer.h").read_text())
    tested = {case["name"] for case in result["cases"] if case["networks"]}
    assert {name.lower() for name in declared} - tested == set(NEVER_RUN.split())
    assert {"subgraphs", "concurrent_sessions", "failure_in_a_run"} <= tested
    assert result["failed"] == 0


def test_cpu_passes():
    result = ulna_json("conform", "cpu")
    (conv,) = (case for case in result["cases"] if case["name"] == "conv")
    assert {"float32", "qint8", "quint8"} <= set(conv["types"])
    assert result["failures"] == []


def test_a_sample_takes_as_many_of_each_case_in_several_types():
    cases = ulna_json("conform", "ref", "--sample", 3)["cases"]
    assert {case["networks"] for case in cases} == {3}
    assert sum(len(case["types"]) > 1 for case in cases) > 0.9 * len(cases)
    assert flawed("gain", "unary", "--sample", 1, code=1)["failed"] == 1


def test_a_sample_that_is_large_enough_is_the_whole_run():
    whole = ("conform", "ref", "--only", "pool")
    assert ulna_json(*whole, "--sample", 10**6) == ulna_json(*whole)


def test_claims_are_listed_without_running():
    (listed,) = flawed("gain", "unary", "--claims", code=0)["cases"]
    (tested,) = flawed("gain", "unary", code=1)["cases"]
    assert (listed["types"], listed["networks"]) == (tested["types"], tested["networks"])


def test_the_author_sets_the_tolerance():
    result = flawed("gain", "unary", code=1)
    assert result["cases"][0]["largest_error"] == pytest.approx(1e-3, rel=0.01)
    assert "off by" in result["failures"][0]["message"]
    assert flawed("gain", "unary", "--tolerance", 2e-3, code=0)["failed"] == 0


def test_the_author_may_allow_some_steps():
    plugin = ("--plugin", BUILD / "tests/plugins/strict.so", "--option", "strict.error=2")
    words = ("conform", "strict", *plugin, "--only", "matmul", "--rounds", 1)
    assert ulna_json(*words, code=1)["failed"] > 0
    failures = ulna_json(*words, "--steps", 1, code=1)["failures"]
    assert "off by 2 steps, above 1" in failures[0]["message"]
    assert ulna_json(*words, "--steps", 2)["failed"] == 0


def test_a_size_that_is_kept_from_an_earlier_run_is_found():
    assert flawed("stale_size", "unary", "--rounds", 2, code=0)["networks"] > 0
    assert "?" in "".join(flawed("stale_size", "unary", code=1)["failures"][0]["network"])


@pytest.mark.parametrize("case", ["gather", "failure_in_a_run"])
def test_an_index_that_goes_unchecked_is_found(case):
    assert flawed("none", case, code=0)["networks"] > 0
    assert "status 8, it gives 0" in flawed("unchecked", case, code=1)["failures"][0]["message"]


def test_a_failure_is_shown_with_its_network():
    result = ulna(*FLAWED, "--option", "flawed.flaw=gain", "--only", "unary", code=1)
    assert "unary, float32: an output" in result.stdout and "abs" in result.stdout
    assert "differs from ref" in result.stderr


def test_claiming_nothing_is_no_pass():
    result = ulna("conform", "planted", "--plugin", PLANTED, "--only", "conv", code=1)
    assert "claimed no layer" in result.stderr


def test_wrong_names_are_wrong_usage():
    assert "nowhere" in failure("conform", "nowhere", code=2)
    assert "no case 'convolution'" in failure("conform", "ref", "--only", "convolution", code=2)


def test_a_type_is_partial_if_some_of_its_forms_are_refused():
    (case,) = ulna_json("conform", "cpu", "--claims", "--only", "transpose")["cases"]
    assert "float32" in case["types"] and case["partial_types"] == []
    words = ("--claims", "--only", "subgraphs", "--plugin", BUILD / "tests/plugins/smallest.so")
    (case,) = ulna_json("conform", "smallest", *words)["cases"]  # it takes unary layers alone
    assert "float32" in case["partial_types"]
