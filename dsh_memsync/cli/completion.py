"""`completion`."""

import click


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
def completion(shell: str) -> None:
    """Print the script that makes Tab complete commands and options.

    For bash, add this to ~/.bashrc: eval "$(dsh-memsync completion bash)"
    """
    from click.shell_completion import shell_complete

    commands = click.get_current_context().find_root().command
    shell_complete(commands, {}, "dsh-memsync", "_DSH_MEMSYNC_COMPLETE", f"{shell}_source")
