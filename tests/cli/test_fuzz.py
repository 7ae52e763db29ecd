"""Whatever is typed, `bf.model` gives a model or a BayesformError, and touches no file and runs no code."""

import contextlib
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import bayesform as bf
from bayesform.cli.options import parse_assignments
from bayesform.distributions.families import FAMILIES
from bayesform.distributions.prior import DISTRIBUTIONS
from bayesform.formula.formula import FUNCTIONS
from bayesform.formula.parser import parse_expression
from bayesform.spec.schema import Sampler, Spec
from bayesform.spec.yaml_text import parse_yaml
from tests.cli.catalog import RESPONSES, table

pytestmark = pytest.mark.filterwarnings("ignore")
fuzz = settings(max_examples=200, suppress_health_check=list(HealthCheck))
ROWS = table()

COLUMNS = ["x", "z", "a", "b", "g", "band", "size", "home", "away", "count", "status", "weight"]
LITERALS = [
    "0", "1", "2", "3", "5", "-1", "0.5", "1e308", "1e-320", "99999999999999999999", "'north'", "''", "True",
    "None", "inf", "nan", "Sum", "[]",
]  # fmt: skip
CODE = ["__import__('os')", "open('f', 'w')", "np.savetxt('f', x)", "x.__class__", "eval('1')", "lambda: 1"]
KEYWORDS = [
    "df", "degree", "knots", "k", "m", "c", "L", "by", "cov", "levels", "weights", "scale", "raw", "ref",
    "lb", "ub", "mu", "sigma", "lower", "upper",
]  # fmt: skip
OPERATORS = ["+", "-", "*", "/", ":", "**", "|", "==", "<", ">=", "!=", "and", "or", "in"]


def expressions(functions, names):
    def grow(inner):
        arguments = st.lists(inner, max_size=3)
        keywords = st.lists(st.builds("{}={}".format, st.sampled_from(KEYWORDS), inner), max_size=2)
        return st.one_of(
            st.builds(
                lambda f, a, k: f"{f}({', '.join(a + k)})", st.sampled_from(functions), arguments, keywords
            ),
            st.builds("{}({})".format, st.sampled_from(functions), inner),
            st.builds("({} {} {})".format, inner, st.sampled_from(OPERATORS), inner),
            st.builds("({}{})".format, st.sampled_from(["-", "not "]), inner),
            arguments.map(lambda items: f"[{', '.join(items)}]"),
        )

    return st.recursive(st.sampled_from(names) | st.sampled_from(LITERALS), grow, max_leaves=5)


TERMS = expressions([name for name in FUNCTIONS if "." not in name][:32], COLUMNS)
PRIORS = expressions([*DISTRIBUTIONS, "log", "exp"], ["1", "2", "0.5"])
SOUP = st.lists(
    st.sampled_from([*COLUMNS, *LITERALS, *CODE, *OPERATORS, *"()[]{},~=`'\"\\\n\0"]) | st.text(max_size=3),
    max_size=8,
).map(" ".join)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from([*COLUMNS, "", "*", "Normal(0, 1)"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([*COLUMNS, "*", "g1"]), inner, max_size=2)
    ),
    max_leaves=4,
)


class Watch:
    """Records what Python's audit hooks report while `events` is a list. Imports are allowed."""

    events = None

    @classmethod
    def hook(cls, event, arguments):
        if cls.events is None or event.partition(".")[0] not in (
            "open",
            "exec",
            "os",
            "subprocess",
            "socket",
        ):
            return
        frame = sys._getframe()
        while frame and "importlib" not in frame.f_code.co_filename:
            frame = frame.f_back
        if frame is None:
            cls.events.append((event, arguments))


sys.addaudithook(Watch.hook)


@contextlib.contextmanager
def watched():
    Watch.events = events = []
    try:
        yield events
    finally:
        Watch.events = None


def attempt(formula, **keywords):
    with watched() as events, contextlib.suppress(bf.BayesformError):
        str(bf.model([formula], ROWS, **keywords))
    assert not events


def test_the_watch_sees_code_and_files(tmp_path):
    with watched() as events:
        eval("1")
        (tmp_path / "file").write_text("")
    assert [event for event, _ in events] == ["exec", "open"]


@pytest.mark.parametrize("code", CODE)
def test_code_is_rejected_wherever_it_stands(code):
    for keywords in ({"formula": f"y ~ {code}"}, {"filter": code}, {"priors": {"x": f"Normal(0, {code})"}}):
        with watched() as events, pytest.raises(bf.BayesformError):
            bf.model(**{"formula": "y ~ x"} | keywords, data=ROWS)
        assert not events


@fuzz
@given(st.lists(TERMS, min_size=1, max_size=2))
def test_terms(terms):
    attempt(f"y ~ {' + '.join(terms)}")


@fuzz
@given(TERMS, st.sampled_from(list(FAMILIES)))
def test_responses(response, family):
    attempt(f"{response} ~ x", family=family)


@fuzz
@given(TERMS, st.sampled_from(list(FAMILIES)), st.sampled_from(["{}", "({} | g)", "(x | {})", "a:{}"]))
def test_terms_in_every_family(term, family, frame):
    attempt(f"{RESPONSES[FAMILIES[family].support]} ~ {frame.format(term)}", family=family)


@fuzz
@given(TERMS | SOUP)
def test_filters(condition):
    attempt("y ~ x + a", filter=condition)


@fuzz
@given(
    st.sampled_from(["x", "a", "a[west]", "1|g", "1|g_sigma", "sigma", "g_corr"]) | SOUP,
    PRIORS | SOUP | VALUES,
)
def test_priors(term, prior):
    attempt("y ~ x + a + (x|g)", priors={term: prior}, correlate="g")


@fuzz
@given(SOUP, SOUP)
def test_stray_text(left, right):
    attempt(f"y ~ {right}")
    attempt(f"{left} ~ {right}")


@fuzz
@given(st.sampled_from(sorted({*Spec.model_fields, *Sampler.model_fields} - {"formula", "data"})), VALUES)
def test_any_value_for_any_key(key, value):
    with contextlib.suppress(bf.BayesformError):
        assert bf.model("y ~ x + a + (1|g)", ROWS, **{key: value}).resolved.row_count == len(ROWS)


@fuzz
@given(TERMS)
def test_an_expression_reads_back_from_its_text(text):
    with contextlib.suppress(bf.BayesformError):
        node = parse_expression(text)
        assert str(parse_expression(node.format(backticks=True))) == str(node)


YAML_PIECES = [
    "a", ": ", "- ", "\n", "  ", "\t", "[", "]", "{", "}", ",", "&x ", "*x", "<<", "? ", "!!int ", "!!float ",
    "!!python/name:os.getcwd ", "'", '"', "\\U99999999", "|", "#", "---", "%YAML 1.", "1", "3", ".inf", "0x",
    "\0",
]  # fmt: skip


@fuzz
@given(st.lists(st.sampled_from(YAML_PIECES), max_size=12).map("".join))
def test_yaml_and_parse_assignments(text):
    for read in (
        lambda: parse_yaml(text.encode(), "f.yaml"),
        lambda: parse_assignments([f"priors.b={text}"], False),
    ):
        with watched() as events, contextlib.suppress(bf.BayesformError):
            read()
        # ruamel lists its own folder, for plug-ins.
        assert not [event for event in events if "ruamel" not in str(event)]
