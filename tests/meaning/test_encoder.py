"""The vectors are those of sentence-transformers, and a model that cannot be run is refused."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from tokenizers import Tokenizer

from dsh_memsync.errors import MeaningError
from dsh_memsync.meaning.encoder import Encoder
from dsh_memsync.meaning.model import DESCRIPTIONS, TOKENIZER, read_model
from dsh_memsync.meaning.passages import passages_of
from dsh_memsync.meaning.tokens import TABLES, Tokens

TEXTS = [
    "Do I have a dog?",
    "家里的狗叫豆豆",
    "Zoë's café serves ＡＢＣ… 🙂 at 6½",
    "The rent is 1,090 euros.",
]


def tokens_of(folder, texts):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(TABLES)
        return Tokens(read_model(folder), database).of(texts, database)


def check(folder, tokens, starts, cosines):
    """The figures are from sentence-transformers on torch: how vectors start, and cosines with the first."""
    vectors = Encoder(read_model(folder)).encode(tokens)
    assert vectors[:2, :3].ravel().tolist() == pytest.approx(starts, abs=1e-3)
    assert (vectors[1:] @ vectors[0]).tolist() == pytest.approx(cosines, abs=2e-3)


def test_a_bert_model_pooled_by_mean_gives_the_reference_vectors(small):
    starts = [-0.0006, -0.0382, 0.0934, 0.0135, 0.0822, 0.0626]
    check(small, tokens_of(small, TEXTS), starts, [-0.0231, -0.0024, -0.0055])


def test_the_recommended_model_gives_the_reference_tokens_and_vectors(recommended):
    texts = [
        *TEXTS,
        "",
        "a\0b\tc\n d\u200d～ ́x",
        "ｶﾞ Ⅷ  한국어 ไทย",
        "src/fooBar.py --max-old-space-size=4096",
    ]
    tokens, whole = tokens_of(recommended, texts), Tokenizer.from_file(recommended / TOKENIZER).compile()
    assert tokens == [whole.encode(text).ids for text in texts]

    starts = [0.0029, 0.0357, -0.0235, -0.0029, 0.03, -0.031]
    check(recommended, tokens[:4], starts, [0.6045, 0.4897, 0.565])


@pytest.mark.parametrize(
    ("file", "change", "said"),
    [
        ("config.json", {"model_type": "mpnet"}, "its kind is mpnet, and not bert or xlm-roberta"),
        ("config.json", {"hidden_act": "relu"}, "its activation is relu"),
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "its pooling is mean and max"),
        ("1_Pooling/config.json", {"pooling_mode": "lasttoken"}, "its pooling is lasttoken"),
        ("modules.json", [{"type": "sentence_transformers.models.Dense"}], "its module is Dense"),
        ("modules.json", [None], "cannot be read"),
    ],
)
def test_another_kind_of_model_is_refused(small, tmp_path, file, change, said):
    (tmp_path / "1_Pooling").mkdir()
    for name in DESCRIPTIONS:
        shutil.copy(small / name, tmp_path / name)
    before = json.loads((small / file).read_text())
    (tmp_path / file).write_text(json.dumps(before | change if isinstance(change, dict) else before + change))

    with pytest.raises(MeaningError, match=said):
        read_model(tmp_path)


def test_each_passage_has_the_title_and_whole_sentences_if_they_fit():
    sentences = [[0, 10, 11, 2], [0, 12, 2], [0, 20, 21, 2], [0, *range(30, 36), 2]]
    bodies = [[10, 11, 12], [20, 21], [30, 31, 32, 33], [34, 35]]
    assert passages_of([0, 7, 2], sentences, 7) == [[0, 7, *body, 2] for body in bodies]
    assert passages_of([0, 7, 2], [], 7) == [[0, 7, 2]]


def test_a_long_text_keeps_the_passages_at_its_ends():
    passages = passages_of([0, 2], [[0, number, number, 2] for number in range(100)], 4)
    assert [passage[1] for passage in passages] == [*range(8), *range(92, 100)]
