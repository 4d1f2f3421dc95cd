import math

import pytest
from google.protobuf import descriptor_pb2, text_format
from hypothesis import given
from hypothesis import strategies as st

from tensorwright import FormatError
from tensorwright.storage import prototext


def parse(text):
    return prototext.parse(text.encode(), "net.txt")


def test_reprints_protobufs_own_text_byte_for_byte():
    message = descriptor_pb2.FileDescriptorProto.FromString(descriptor_pb2.DESCRIPTOR.serialized_pb)
    text = text_format.MessageToString(message)
    assert prototext.render(parse(text)).decode() == text


@pytest.mark.parametrize(
    "text",
    [
        'a { dim: -1 dim: 2 } a { } name: "x"',
        '\ufeffa: {\r\n  dim:-1 dim:2\r\n}\r\na: {}\r\nname:"x"\r\n',
        '# note\na < dim: [-1, 2] > # { "\na <>; name # why\n : "x", # end',
        'a: [{dim: -1, dim: 2}, {}] none: [] name: "x"',
    ],
)
def test_every_spelling_gives_one_tree(text):
    assert parse(text) == [("a", [("dim", "-1"), ("dim", "2")]), ("a", []), ("name", '"x"')]


def test_lists_of_names_and_extension_keys():
    assert parse("t: [DT_A, DT_B] u: [DT_C] [a.b/c] { }") == [
        ("t", "DT_A"),
        ("t", "DT_B"),
        ("u", "DT_C"),
        ("[a.b/c]", []),
    ]


def test_strings():
    message = parse(r"""a: "x # y" 'z"' # "no"
        "\303\251\n" b: "é}" c: '\x1\'' """)
    assert [message.string(key) for key in "abcd"] == ['x # yz"é\n', "é}", "\x01'", ""]


@pytest.mark.parametrize("escape", [r"\)", r"\8", r"\400"])
def test_an_unknown_escape_is_damage(escape):
    with pytest.raises(ValueError, match="no escape"):
        prototext.unescape(rf'"\\)\377{escape}"')


@given(st.binary())
def test_any_bytes_survive_quoting(data):
    assert prototext.unescape(parse(f"a: {prototext.quote(data)}").token("a")) == data


def test_numbers():
    tokens = ["7", "-0x1F", "1e-05", "1.5f", "-inf", "Infinity"]
    assert list(map(prototext.number, tokens)) == [7, -31, 1e-05, 1.5, -math.inf, math.inf]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a {\n b: 1\n", "cut short"),
        ('a: 1\nb: "open\n', "line 2"),
        ("a { b: 1 >", "line 1"),
        ("a: 1 }", "line 1"),
        ("a: [1, b: 2]", "line 1"),
        ("a {" * 1000, "nested"),
    ],
)
def test_damage_is_located(text, message):
    with pytest.raises(FormatError, match=f"net.txt.*{message}"):
        parse(text)
