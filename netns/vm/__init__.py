"""A throwaway virtual machine on Debian's kernel, for trying real netem where the host has none."""

from pqtestbed.netns.vm.guest import obstacle, run_in_vm

__all__ = ["obstacle", "run_in_vm"]
