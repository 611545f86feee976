import pytest

from silobuzz.common.errors import OperatorError, Outage
from silobuzz.models.embedding import load_embedder


def test_a_name_that_can_be_no_model_is_the_operators_to_fix():
    with pytest.raises(OperatorError, match="neither a directory nor"):
        load_embedder("/no/such/folder", print)


def test_a_directory_must_contain_a_model_that_loads(tmp_path):
    with pytest.raises(OperatorError, match="lacks"):
        load_embedder(str(tmp_path), print)
    for name in ("tokenizer.json", "model.onnx"):
        (tmp_path / name).write_text("not a model")
    with pytest.raises(OperatorError, match="does not load"):
        load_embedder(str(tmp_path), print)


def test_a_model_that_cannot_be_fetched_now_is_an_outage(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    news = []
    with pytest.raises(Outage, match="cannot fetch"):
        load_embedder("example/encoder", news.append)
    assert "example/encoder" in news[0]
