"""auxo setup"""

import argparse

from auxo.commands.common import Subparsers


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "setup",
        help="find or install CmdStan, and compile every program",
        description="Find CmdStan, or install it from conda-forge into the cache, and compile every program. "
        "Without this step, each program compiles when it is first used.",
    )
    parser.add_argument("--no-compile", action="store_true", help="only find or install CmdStan")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from auxo.cmdstan.build import build, program_names
    from auxo.cmdstan.toolchain import cache_folder, provide_toolchain

    toolchain = provide_toolchain()
    print(
        f"CmdStan {toolchain.version} is in {toolchain.cmdstan}, with the compiler {toolchain.compiler.name}."
    )
    if not args.no_compile:
        from auxo.clusters.sampling import compile_sampler

        programs = build(*program_names())
        compile_sampler()
        print(f"Compiled: {len(programs)} Stan programs, in {cache_folder()}, and the cluster sampler.")
    return 0
