"""Booting QEMU, running one command in it, and bringing back its status.

The guest's clock counts instructions and skips idle time, so its timings hold on a busy host without KVM.
That clock leaps while the guest waits for the host's files. So limits are kept on the host, files are
written to the guest's memory, and `warm` reads files in before the command starts.
"""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from pqtestbed.errors import HostError
from pqtestbed.netns.vm.kernel import ensure_kernel
from pqtestbed.system import process
from pqtestbed.toolchain import cache

_QEMU = "qemu-system-x86_64"
_PACKAGES = {
    _QEMU: "qemu-system-x86",
    "busybox": "busybox-static",
    "setpriv": "util-linux",
    "chrt": "util-linux",
}
# Five-level paging and byte-wise string moves are slow to emulate.
_CPU = "max,la57=off,erms=off,fsrm=off"
# Emulation is slow enough without the defences against speculation and stale memory.
_KERNEL_OPTIONS = (
    "console=ttyS0 loglevel=1 panic=-1 mitigations=off init_on_alloc=0 "
    # At the same addresses, a program that runs again need not be translated again.
    "nokaslr norandmaps cryptomgr.notests"
)
_INHERITED = ("PATH", "PYTHONPATH", "HOME", "CI", "CC", "PQTESTBED_OPENSSL", "PQTESTBED_NGINX")

_JOB = """\
busybox=/.vm/busybox
$busybox stty -onlcr
# Before Linux 6.5, packets wait for ksoftirqd whenever it is runnable, and on one core it waits for us.
/usr/bin/chrt --fifo --pid 1 $($busybox pidof ksoftirqd/0) || $busybox poweroff -f
for path in {warm}; do
    $busybox find -L "$path" -type f -exec $busybox cat {{}} + >/dev/null
done
# busybox's own env would run its applets in place of the host's programs.
cd {directory} && /usr/bin/env -i {environment} {command} </dev/null
status=$?
if [ -d {keep} ]; then
    $busybox cp -R {keep} /.vm/exchange/kept || status=1
fi
echo $status >/.vm/exchange/status
$busybox poweroff -f
"""


def obstacle() -> str | None:
    """Why this host cannot run the VM, if it can't."""
    if os.uname().machine != "x86_64" or shutil.which("apt-get") is None:
        return "the VM needs a Debian host on x86-64"
    if missing := {package for program, package in _PACKAGES.items() if shutil.which(program) is None}:
        return f"the VM needs more programs: sudo apt-get install {' '.join(sorted(missing))}"
    return None


def run_in_vm(
    argv: Sequence[str | Path],
    *,
    keep: Path | None = None,
    warm: Sequence[Path] = (),
    environment: Mapping[str, str] | None = None,
    timeout_s: float = 3600,
) -> int:
    """Run `argv` as the guest's root, in the current directory, and give its exit status.

    Its output goes to our standard output. Of all that it writes, only the directory `keep` reaches the host.
    """
    if reason := obstacle():
        raise HostError(reason)
    kernel = ensure_kernel()
    variables = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    variables |= {
        "PQTESTBED_CACHE": str(cache.root()),
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        **(environment or {}),
    }
    job = _JOB.format(
        warm=shlex.join(str(path.absolute()) for path in warm),
        directory=shlex.quote(str(Path.cwd())),
        environment=shlex.join(f"{name}={value}" for name, value in variables.items()),
        command=shlex.join(map(str, argv)),
        keep=shlex.quote(str(keep.absolute()) if keep else ""),
    )
    with tempfile.TemporaryDirectory(prefix="pqtestbed-vm-") as scratch:
        initramfs, exchange = Path(scratch, "initramfs"), Path(scratch, "exchange")
        exchange.mkdir()
        _write_initramfs(kernel, job, initramfs)
        _boot(kernel / "vmlinuz", initramfs, exchange, timeout_s)
        if not (exchange / "status").exists():
            raise HostError(
                "the VM stopped before its command ended; its console is above (is busybox static?)"
            )
        if keep and (exchange / "kept").exists():
            shutil.copytree(exchange / "kept", keep, dirs_exist_ok=True, symlinks=True)
        return int((exchange / "status").read_text())


def _boot(vmlinuz: Path, initramfs: Path, exchange: Path, timeout_s: float) -> None:
    def share(tag: str, path: Path, options: str) -> list[str]:
        escaped = str(path).replace(",", ",,")
        return ["-virtfs", f"local,path={escaped},mount_tag={tag},security_model=none,{options}"]

    command = [
        *("setpriv", "--pdeathsig", "KILL", _QEMU),
        *("-nodefaults", "-no-user-config", "-no-reboot"),
        *("-nic", "none", "-display", "none", "-serial", "stdio"),
        *("-accel", "tcg", "-cpu", _CPU, "-m", "2G", "-icount", "shift=0,sleep=off", "-rtc", "clock=vm"),
        *("-kernel", str(vmlinuz), "-initrd", str(initramfs)),
        *("-append", _KERNEL_OPTIONS),
        *share("host", Path("/"), "readonly=on,multidevs=remap"),
        *share("exchange", exchange, "multidevs=remap"),
    ]
    try:
        status = subprocess.run(command, stdin=subprocess.DEVNULL, timeout=timeout_s).returncode
    except subprocess.TimeoutExpired:
        raise HostError(f"the VM did not finish within {timeout_s:g} s") from None
    if status != 0:
        raise HostError(f"{_QEMU} exited with {status}; its message is above")


def _write_initramfs(kernel: Path, job: str, archive: Path) -> None:
    tree = archive.with_name("tree")
    shutil.copytree(kernel / "modules", tree / "modules")
    (tree / "bin").mkdir()
    shutil.copy(shutil.which("busybox") or "busybox", tree / "bin/busybox")
    for name, content in (
        ("init", Path(__file__).with_name("init.sh").read_bytes()),
        ("job.sh", os.fsencode(job)),
    ):
        (tree / name).write_bytes(content)
        (tree / name).chmod(0o755)
    pack = 'busybox find . | busybox cpio -o -H newc -R 0:0 >"$0"'
    process.run(["sh", "-c", pack, archive], doing="pack the VM's first files", cwd=tree)
