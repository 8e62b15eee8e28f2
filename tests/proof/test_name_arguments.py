"""TraceMe's name#key=value#."""

import random

import pytest

import shmtrace
from shmtrace._native._support import split_name

SPELLINGS = [
    ("contains#inside", "contains#inside", {}),
    ("n#a=1", "n#a=1", {}),
    ("name#", "name", {}),
    ("name##", "name", {}),
    ("name##k=v#", "name", {}),
    ("name # k1 = v1, ,k2=v2 #", "name", {"k1": "v1", "k2": "v2"}),
    ("name#=v1,k2=,k3==v3,k4=v4=#", "name", {"k3": "=v3", "k4": "v4="}),
    ('name#k1=(a,b),k2="c,d"#', "name", {"k1": "(a,b)", "k2": '"c,d"'}),
    ("name#k1=v1,k2=(v2,k3=v3#", "name", {"k1": "v1", "k2": "(v2,k3=v3"}),
    ("name#k1=v1,k2#", "name", {"k1": "v1"}),
    ("n#a=1#b=2#", "n", {"a": 1}),
    ("n#a=1,a=2,level=3#", "n", {"a": 2, "level": 3}),
]
NUMBERS = {"-7": -7, "+7": 7, "1.5": 1.5, "1e3": 1000.0, ".5": 0.5, str(-(2**63)): -(2**63)}
TEXTS = ["True", "1_0", "nan", "inf", "1e999", "0x1f", "--1", "1-2", "e", ".", "٣", "1 2", str(2**63), "9" * 5000]


def test_each_spelling_is_recorded_as_tensorflow_reads_it(record):
    with record(1) as recorder:
        for written, _, _ in SPELLINGS:
            with shmtrace.span(written):
                pass
    events = sorted(recorder.collect(), key=lambda event: event.activity_id)
    assert [(event.name, event.args) for event in events] == [each[1:] for each in SPELLINGS]


@pytest.mark.parametrize(
    ("written", "value"), [*NUMBERS.items(), *zip(TEXTS, TEXTS, strict=True)], ids=lambda each: str(each)[:24]
)
def test_a_value_is_a_number_only_if_it_is_written_as_one_and_fits(written, value):
    _, (_, found) = split_name(f"n#k={written}#")
    assert (found, type(found)) == (value, type(value))


def any_value(rng, depth=0):
    inside = lambda: ",".join(str(any_value(rng, depth + 1)) for _ in range(rng.randrange(3)))  # noqa: E731
    makers = [
        lambda: rng.randrange(-(2**63), 2**63),
        lambda: rng.uniform(-1, 1) * 10.0 ** rng.randint(-30, 30),
        lambda: "é" + "".join(rng.choices("a= .1", k=rng.randrange(4))) + "z",
        lambda: "{0}{1}{0}".format(rng.choice("'\""), "".join(rng.choices("a,([=} ", k=rng.randrange(5)))),
        lambda: inside().join(rng.choice(["()", "[]", "{}"])),
    ]
    return rng.choice(makers[: 5 if depth < 3 else 4])()


def test_any_arguments_that_are_written_into_a_name_come_back():
    rng = random.Random(0)
    for _ in range(2000):
        pairs = [(f"key {number}", any_value(rng)) for number in range(rng.randrange(5))]
        space = rng.choice(["", " ", "\t "])
        written = ",".join(f"{space}{key}{space}={space}{value}{space}" for key, value in pairs)
        assert split_name(f"a name{space}#{written}#") == ("a name", tuple(each for pair in pairs for each in pair))


def test_any_text_splits_into_a_name_and_whole_pairs():
    rng = random.Random(0)
    for _ in range(5000):
        written = "".join(rng.choices("##==,, a1e-.(')\"[}\0\ud800", k=rng.randrange(12)))
        name, arguments = split_name(written + "#")
        assert name == written.partition("#")[0].strip(" ")
        assert len(arguments) % 2 == 0
        assert all(isinstance(key, str) and key and "=" not in key for key in arguments[::2])
        assert "" not in arguments[1::2]
