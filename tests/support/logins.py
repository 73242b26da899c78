"""Login files for the dashboard, and a local OpenID Connect provider."""

import json

import oidc_provider_mock

EDITOR, VIEWER, STRANGER = "editor@example.com", "viewer@example.com", "editor@example.com.invalid"
CLIENT_SECRET = "hunter2-of-the-client"

_FILE = """
[auth]
redirect_uri = "{home}oauth2callback"
cookie_secret = "{cookie_secret}"
client_id = "dashboard"
client_secret = "{client_secret}"
server_metadata_url = "http://127.0.0.1:{provider}/.well-known/openid-configuration"

[access]
viewers = {viewers}
editors = {editors}
"""


def write_file(
    folder,
    home="http://127.0.0.1:1/",
    provider=2,
    *,
    cookie_secret="s" * 40,
    viewers=("*@Example.com",),
    editors=(EDITOR, "group:perf"),
):
    text = _FILE.format(
        home=home,
        provider=provider,
        cookie_secret=cookie_secret,
        client_secret=CLIENT_SECRET,
        viewers=json.dumps(viewers),
        editors=json.dumps(editors),
    )
    (draft := folder / "draft.toml").write_text(text)
    return draft.replace(folder / "login.toml")  # A running dashboard never reads half a file.


def claims(email):
    return {"sub": email, "email": email, "email_verified": True}


def provider():
    """Return a context manager for a provider that knows the three people."""
    users = [
        oidc_provider_mock.User(sub=email, claims=claims(email))
        for email in (EDITOR, VIEWER, STRANGER)
    ]
    return oidc_provider_mock.run_server_in_thread(user_claims=users)
