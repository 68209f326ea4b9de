import pickle

import pytest

from modeltell.errors import ModeltellError
from modeltell.messages import Message, Parameter, format_with_flags
from modeltell.utils.validation import check_choice, check_range


@pytest.mark.parametrize(
    ("parameter", "keyword", "flag"),
    [
        (Parameter("error_rate"), "error_rate", "--error-rate"),
        (Parameter("folds", 0), "folds=0", "--folds 0"),
        (Parameter("region", "tiles"), "region='tiles'", "--region tiles"),
        (Parameter("train", key="rate"), "train['rate']", "--train rate"),
        (Parameter("columns", "NAME", "id"), "columns={'id': 'NAME'}", "--column id=NAME"),
    ],
)
def test_parameter_spellings(parameter, keyword, flag):
    assert (parameter.to_keyword(), parameter.to_flag()) == (keyword, flag)


def test_error_keeps_parameter_and_hint_through_prefix_and_pickle():
    original = ModeltellError("no id column", hint=("set ", Parameter("columns", "NAME", "id")))
    error = pickle.loads(pickle.dumps(original.add_prefix("a.csv: ")))
    assert (error.parameter, error.hint) == ("columns", "set columns={'id': 'NAME'}")
    assert str(error) == "a.csv: no id column; set columns={'id': 'NAME'}"
    assert format_with_flags(str(error)) == "a.csv: no id column; set --column id=NAME"


def test_user_text_is_not_treated_as_parameter():
    error = ModeltellError("no source named '{folds} --folds folds'")
    assert (error.parameter, error.hint) == (None, None)
    assert format_with_flags(str(error)) == "no source named '{folds} --folds folds'"


@pytest.mark.parametrize("value", [-0.1, 1.1, float("nan")])
def test_check_range_rejects_values_outside_inclusive_bounds(value):
    check_range("accuracy", 0, 0, 1)
    check_range("accuracy", 1, 0, 1)
    with pytest.raises(ModeltellError, match=f"accuracy must be from 0 to 1, got {value}"):
        check_range("accuracy", value, 0, 1)


def test_check_choice_lists_choices():
    check_choice("split", "seed", ["prompt", "seed"])
    with pytest.raises(ModeltellError, match="split must be one of prompt, seed, got 'row'"):
        check_choice("split", "row", ["prompt", "seed"])


def test_nested_message_keeps_its_parameters():
    inner = Message("too few folds", ("use ", Parameter("folds", 3)))

    message = Message(("default did not run: ", inner, "."))

    assert format_with_flags(message) == "default did not run: too few folds; use --folds 3."
