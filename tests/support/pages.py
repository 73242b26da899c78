"""Drawing a page under Streamlit's AppTest."""

from streamlit.testing.v1 import AppTest


def page(name, **query):
    script = f"from benchfleet.dashboard import frame; frame.draw({name!r})"
    app = AppTest.from_string(script, default_timeout=120)
    app.query_params.update(query)
    return ran(app)


def ran(step):
    app = step.run()
    assert not app.exception, app.exception
    return app


def words(app):
    kinds = ("title", "subheader", "markdown", "caption", "code", "info", "success", "warning")
    plain = (element.value for kind in (*kinds, "error") for element in app.get(kind))
    return "\n".join([*plain, *(element.proto.body for element in app.get("html"))])
