"""The `use` command, which saves the node's URL, its access token and the default sender."""

import os

import click
from click.core import ParameterSource

from wallet.cli.command import Command
from wallet.cli.output import facts, note, say, say_json
from wallet.cli.session import Session
from wallet.errors import BadInput
from wallet.home.home import home_path
from wallet.home.saved import forget_saved

_SETTINGS = ("url", "node", "token_file", "ca_file", "chain_id", "sender")
_VARIABLES = ("LULL_NODE", "LULL_TOKEN", "LULL_TOKEN_FILE", "LULL_CA_FILE")
_NOTHING = "Nothing is saved. `lull-wallet use URL` saves a node."


class _Use(Command):
    """Handles --forget and URL before a session is opened.

    The session must connect to URL. --forget opens none, so it works even with damaged settings.
    """

    def invoke(self, ctx: click.Context) -> None:
        source, params = ctx.get_parameter_source, ctx.params
        given = {name for name in _SETTINGS if source(name) is ParameterSource.COMMANDLINE}
        url, forget = params.pop("url"), params.pop("forget")
        if forget and given:
            raise BadInput("--forget deletes all the saved settings. Give it no other setting.")
        if url == "" or {"url", "node"} <= given:
            raise BadInput("Give the node's URL once, as in `lull-wallet use URL`.")
        if not forget:
            params |= {"node": url or params["node"], "given": given}
            super().invoke(ctx)
            return
        was_saved = forget_saved(home_path(params["home"]))
        if params["as_json"]:
            say_json({"forgotten": was_saved})
        else:
            say("Forgot what was saved. Keys, contacts and pins stay." if was_saved else _NOTHING)


@click.command(cls=_Use)
@click.argument("url", required=False)
@click.option(
    "--chain-id",
    metavar="HEX",
    help="Refuse the node unless its chain has this id. With CHAIN_ID.KEY, as the operator hands "
    "out after replacing the validator's key, trust only that key from now on.",
)
@click.option(
    "--from", "sender", metavar="KEY", help="The signing key to use when a command has no --from."
)
@click.option("--forget", is_flag=True, help="Delete the saved settings.")
def use(session: Session, chain_id: str | None, sender: str | None, given: set[str]) -> None:
    """Save the node's URL, its access token and your default sender.

    The wallet first checks the node, and remembers which chain runs at URL. With no URL and no
    option, this shows what is saved.

    \b
    Example:
      lull-wallet use https://ledger.example.com --token-file token --from treasury
    """
    client = session.client
    if given and not given & {"url", "node"} and (old := client.saved) and old.url != client.url:
        raise BadInput(f"LULL_NODE is {client.url}, and {old.url} is saved. Give the URL to use.")
    saved = client.use(chain_id=chain_id, sender=sender) if given else client.saved
    if not saved:
        session.conclude({}, [_NOTHING])
    full_id = client.full_chain_id(saved.chain_id)
    fields = {
        "node": saved.url,
        "name": saved.chain_name,
        "chain_id": full_id,
        "has_token": bool(saved.token),
        "has_certificate": bool(saved.ca_name),
        "from": saved.sender,
    }
    details = {
        "chain id": full_id,
        "token": saved.token and "saved, for this node alone",
        "certificate": saved.ca_name and "saved, for this node alone",
        "from": saved.sender,
    }
    session.show(fields, [f"Using {saved.chain_name} at {saved.url}", *facts(details)])
    for name in filter(os.environ.get, _VARIABLES):
        note(f"Note: {name} is set, and wins over what is saved.")
