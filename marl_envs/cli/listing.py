"""``marl-envs list``: list the ids that can be made here."""

import argparse
import json
import sys

from marl_envs.cli.arguments import add_json
from marl_envs.families import families


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument("family", nargs="?", metavar="FAMILY", help="list only this family")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    """Print the ids, and say apart which families lack their package."""
    named = {prefix: family for prefix, family in families().items() if family.find}
    if args.family and args.family not in named:
        raise ValueError(f"unknown family {args.family!r}; the families are {', '.join(named)}")
    ids = []
    for prefix in [args.family] if args.family else named:
        try:
            ids += [f"{prefix}/{name}" for name in sorted(named[prefix].names())]
        except ImportError as error:
            if args.family:
                raise
            print(f"{prefix}: {error}", file=sys.stderr)
    print(json.dumps(ids) if args.json else "\n".join(ids))
    return 0
