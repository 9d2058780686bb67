"""How conformance is sampled, and what it does without its reference data."""

import pytest
from support import reference_data, sample


def test_the_seed_decides_the_sample(monkeypatch):
    monkeypatch.setenv("TWINSHADE_SAMPLE", "0.05")
    samples = []
    for seed in ("a", "a", "b"):
        monkeypatch.setenv("TWINSHADE_SEED", seed)
        samples.append(sample(range(1000)))
    assert samples[0] == samples[1] != samples[2] and len(samples[0]) == 50


def test_missing_reference_data_fails_only_where_its_folder_is_named(monkeypatch, tmp_path):
    outcomes = []
    for named in (str(tmp_path), ""):
        monkeypatch.setenv("TWINSHADE_REFERENCE", named)
        with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match="absent") as raised:
            reference_data("absent")
        outcomes.append(raised.type)
    assert outcomes == [pytest.fail.Exception, pytest.skip.Exception]
