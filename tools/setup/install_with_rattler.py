"""Installs conda-forge packages without a conda client: install_with_rattler.py PREFIX SPEC..."""

import asyncio
import sys

import rattler


async def install(prefix: str, specs: list[str]) -> None:
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


asyncio.run(install(sys.argv[1], sys.argv[2:]))
