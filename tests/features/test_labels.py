import pytest

from ssae import SSAEError
from ssae.features.model_labels import read_label
from ssae.features.taxonomy import classify_by_rule, cluster, read_taxonomy, taxonomy_for
from ssae.llm.asking import read_verdict
from ssae.store.explanations.patterns import Pattern
from ssae.store.explanations.record import Example, Feature
from ssae.store.explanations.rule_labels import rule_label


@pytest.mark.parametrize(
    ("patterns", "label"),
    [
        ([Pattern((" apples",))], "the word “apples”"),
        ([Pattern((" total",)), Pattern(("Total",)), Pattern((" sum",))], "the words “total” or “sum”"),
        ([Pattern(("2", "5"))], "the number “25”"),
        ([Pattern(("So",), at_start=True)], "step opens with “So”"),
        ([Pattern((" =", None, "5"), at_end=True)], "step ends in “=…5”"),
        ([Pattern((" a", " b", " c", " d", " e", " f", " g"))], "in steps with “wait” or “but”"),
        ([], "in steps with “wait” or “but”"),
    ],
)
def test_rule_derived_labels(patterns, label):
    assert rule_label("content", patterns, ["wait", "but"]) == label


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("Adding two amounts", "Adding two amounts"),
        ('**Label:** "Adding two amounts."\nBecause...', "Adding two amounts"),
        ("<think>one two three</think>\n\nThe final answer", "The final answer"),
        ("<think>one two three", None),
        ("", None),
        ("Addition", None),
        ('"It costs 9<< ->> 4"', None),
        ("Here is the label:", None),
        ("I cannot tell that.", None),
        ("This feature seems to fire on many different things", None),
    ],
)
def test_a_reply_that_is_no_label_gives_none(reply, label):
    assert read_label(reply) == label


def test_an_unreadable_verdict_is_no_guess():
    replies = ["Yes.", "**no**, it is not", "", "Nothing", "yes or no", "Perhaps yes"]
    assert list(map(read_verdict, replies)) == [True, False, None, None, None, None]


def examples(*triggers, before=""):
    return [Example("t", 0, 1.0, before, trigger, "") for trigger in triggers]


@pytest.mark.parametrize(
    ("name", "given", "category"),
    [
        ("maths", examples("So", " because", "5"), "Reasoning"),
        ("maths", examples(" = 5", "*"), "Calculation & Derivation"),
        ("maths", examples("7", before="\\boxed{"), "Final Resolution"),
        ("maths", examples(",", " miles"), "Syntax & Structure"),
        ("maths", examples(" apples", "Ana"), "Narrative & Explanation"),
        ("maths", examples("So", "5"), "unclassified"),
        ("maths", examples("ing"), "unclassified"),
        ("code", examples(" for", before="x = 1  # done"), "Documentation"),
        ("code", examples(" while"), "Control Flow"),
        ("code", examples(" return"), "Function Logic"),
        ("code", examples("):"), "Syntax"),
        ("code", examples(" arr", " ="), "Data Flow"),
        ("code", examples("self"), "Classes & Types"),
    ],
)
def test_built_in_categories(name, given, category):
    assert classify_by_rule(read_taxonomy(name), given) == category


def test_code_is_told_from_maths():
    assert taxonomy_for(["def f(x):", "    y = 2", "    return y"]) == "code"
    assert taxonomy_for(["So x = 2.", "if so, we return to the start."]) == "maths"


def test_a_users_taxonomy_is_checked(tmp_path):
    path = tmp_path / "fruit.toml"
    path.write_text('[Fruit]\ndescription = "fruit"\nwords = ["Apples", "plums"]\n')
    assert classify_by_rule(read_taxonomy(str(path)), examples(" apples")) == "Fruit"
    for text, message in [
        ('[A]\ndescription = "a"\ntrigger = "("', "trigger"),
        ('[A]\nwords = "a"', "description"),
        ('[A]\ndescription = "a"\nword = "a"', "Did you mean 'words'"),
        ("a = 1", "a .table. for each"),
        ("[", "not valid TOML"),
    ]:
        path.write_text(text)
        with pytest.raises(SSAEError, match=message):
            read_taxonomy(str(path))


def test_similar_labels_are_clustered_by_what_they_quote():
    labels = [
        "the word “minute”",
        "the word “minutes”",
        "the word “plums”",
        "the digit “3”",
        "the number “41”",
    ]
    features = [Feature(n, rate=n, label=text, label_source="rule-derived") for n, text in enumerate(labels)]
    assert [[feature.number for feature in members] for members in cluster(features)] == [[4, 3], [2], [1, 0]]
