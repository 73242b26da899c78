"""The controls keep what they can when another choice changes, and warn only of a bad link."""

from streamlit.testing.v1 import AppTest

from support.pages import ran

_SCRIPT = """
from benchfleet.dashboard import controls

with controls.defaults_in_address():
    stock = {"a": ["x", "y", "z"], "b": ["w", "y"], "c": ["w"]}
    options = stock[controls.one_of("Rack", "rack", list(stock))]
    controls.one_of("Node", "node", options)
    controls.one_of("Sort", "sort", ["name", *options], pinned=False)
    controls.some_of("Others", "other", options, options[:1])
    controls.one_page(range(30), 10, "left")
    controls.one_page(range(30), 10, "right")
"""


def opened(**query):
    app = AppTest.from_string(_SCRIPT)
    app.query_params.update(query)
    return ran(app)


def choose(app, name, option):
    return ran(app.selectbox(key=f"url:{name}").set_value(option))


def address(app):
    listed = {
        name: [value] if isinstance(value, str) else value
        for name, value in app.query_params.items()
    }
    return {name: " ".join(values) for name, values in listed.items()}


def test_choices_that_are_still_possible_stay():
    app = choose(opened(node="y", sort="y", other=["y", "z"]), "rack", "b")
    assert address(app) == {"rack": "b", "node": "y", "sort": "y", "other": "y"}
    assert not app.warning


def test_choices_that_are_ruled_out_give_way_to_the_defaults_without_a_warning():
    app = choose(opened(node="y", sort="y", other=["y", "z"]), "rack", "c")
    assert address(app) == {"rack": "c", "node": "w", "other": "w"}
    assert not app.warning and not opened(**app.query_params).warning


def test_a_bad_link_is_warned_of_until_the_next_choice():
    app = opened(sort="gone")
    assert 'sort "gone"' in app.warning[0].value
    assert not choose(app, "node", "y").warning


def test_a_filter_goes_back_to_the_first_page_but_another_lists_page_does_not():
    app = choose(opened(left="3"), "right", 2)
    assert (address(app)["left"], address(app)["right"]) == ("3", "2")
    assert not {"left", "right"} & address(choose(app, "rack", "b")).keys()
