import pytest
from hypothesis import given
from hypothesis import strategies as st

from chaoskube_faults._inputs.images import Image, parse_registry
from chaoskube_faults._inputs.selectors import LabelSelector, Term
from chaoskube_faults._kube import units


@pytest.mark.parametrize(
    ("text", "rate"),
    [
        ("8Mbit/s", 1e6),
        ("8Mbps", 1e6),
        ("8 mbps", 1e6),
        ("8MB/s", 8e6),
        ("8MBps", 8e6),
        ("8MiB/s", 8 * 2**20),
        ("512kbit/s", 64_000),
        ("512Kibit/s", 65_536),
        (" 1.5 MB / sec ", 1.5e6),
        ("1\u00a0kB/s", 1000),
    ],
)
def test_a_rate_means_what_it_says(text, rate):
    assert units.parse_rate(text) == rate


@pytest.mark.parametrize(
    ("parse", "value", "cause"),
    [
        *((units.parse_rate, value, "with its unit") for value in (512, "512k", "10MB", "-1MB/s", "")),
        (units.parse_rate, "10Mb/s", "both bits and bytes"),
        (units.parse_rate, "10MBPS", "both bits and bytes"),
        (units.parse_rate, "1,5MB/s", "comma"),
        (units.parse_rate, "0MB/s", "at least"),
        (units.parse_seconds, -1, "negative"),
        (units.parse_seconds, "-5s", "negative"),
        (units.parse_seconds, float("inf"), "finite"),
        *((units.parse_seconds, value, "give seconds") for value in ("5 parsecs", "1:30", "1m30", True, None, "nan")),
        (units.parse_size, "1MB/s", "give bytes"),
    ],
)
def test_a_bad_value_names_its_cause(parse, value, cause):
    with pytest.raises(ValueError, match=cause):
        parse(value)


@pytest.mark.parametrize(
    ("value", "seconds"),
    [(30, 30), ("30", 30), (0.5, 0.5), ("500ms", 0.5), ("1m30s", 90), ("1m 30s", 90), ("2 minutes", 120), ("1H", 3600)],
)
def test_times(value, seconds):
    assert units.parse_seconds(value) == seconds


@given(st.floats(0.001, 604800))
def test_a_time_that_we_print_reads_back(seconds):
    assert units.parse_seconds(units.format_seconds(seconds)) == pytest.approx(seconds, rel=0.05, abs=0.0005)


@given(st.floats(2, 1e11), st.sampled_from(["1kbit/s", "1Mbps", "1KiB/s", "1MB/s"]))
def test_a_rate_that_we_print_reads_back(rate, like):
    assert units.parse_rate(units.format_rate(rate, like)) == pytest.approx(rate, rel=0.006)


@pytest.mark.parametrize(
    ("text", "full"),
    [
        ("nginx", "docker.io/library/nginx:latest"),
        ("team/app:1", "docker.io/team/app:1"),
        ("index.docker.io/nginx:1", "docker.io/library/nginx:1"),
        ("localhost/app", "localhost/app:latest"),
        ("example.com:5000/a/b:v1.2", "example.com:5000/a/b:v1.2"),
        (f"example.com/a:1@sha256:{'0' * 64}", f"example.com/a@sha256:{'0' * 64}"),
    ],
)
def test_image_names_are_completed_as_runtimes_complete_them(text, full):
    assert str(Image.parse(text)) == full


@pytest.mark.parametrize("text", ["../etc", "example.com/team", 'a"\nserver = "b', ""])
def test_a_registry_is_only_a_host(text):
    with pytest.raises(ValueError, match="registry's host"):
        parse_registry(text)


@pytest.mark.parametrize(
    "given_", ["app=web", " app == web ", "app in (web)", {"app": "web"}, {"matchLabels": {"app": "web"}}, ["app=web"]]
)
def test_every_spelling_of_a_selector(given_):
    assert str(LabelSelector.parse(given_)) == "app=web"


@pytest.mark.parametrize("text", ["app=we b", "app:web", "app in (a", "app=web,", "a&watch=1", "=web"])
def test_a_bad_selector_is_refused(text):
    with pytest.raises(ValueError, match="not a selector term"):
        LabelSelector.parse(text)


@pytest.mark.parametrize(
    ("text", "matches"),
    [("a", True), ("!a", False), ("b!=1", True), ("a notin (1,2)", False), ("a in (1,2),!b", True), ("b=", False)],
)
def test_selectors_match_as_kubernetes_does(text, matches):
    assert LabelSelector.parse(text).matches({"a": "1"}) == matches


words = st.from_regex(r"[a-z][a-z0-9]{0,4}", fullmatch=True)
terms = st.one_of(
    st.builds(Term, words, st.sampled_from(["Exists", "DoesNotExist"]), st.just(())),
    st.builds(Term, words, st.sampled_from(["In", "NotIn"]), st.lists(words, min_size=1, max_size=3).map(tuple)),
)


@given(st.lists(terms, max_size=4).map(tuple).map(LabelSelector))
def test_a_selector_survives_both_spellings(selector):
    assert LabelSelector.parse(str(selector)) == LabelSelector.from_api(selector.to_api()) == selector
