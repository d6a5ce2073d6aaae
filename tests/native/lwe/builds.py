"""Building liblwe in the ways that the tests and the benchmark need."""

import platform
import shutil
from dataclasses import dataclass
from pathlib import Path

from native.lwe.peers import cpu_field
from support import ROOT, WARNINGS

from pqtestbed.system import process
from pqtestbed.toolchain import cmake

HERE = Path(__file__).parent
ARM_COMPILER = "aarch64-linux-gnu-gcc"

_PACKAGES = {ARM_COMPILER: "gcc-aarch64-linux-gnu and libc6-dev-arm64-cross", "qemu-aarch64": "qemu-user"}
_PACKAGES |= {"qemu-x86_64": "qemu-user", "readelf": "binutils", "nm": "binutils"}
_AVX2 = {"avx2", "aes", "bmi1", "bmi2"}
_CPU_FLAGS = {
    "portable": set(),
    "avx2": _AVX2,
    "vaes": _AVX2 | {"vaes"},
    "avx512": _AVX2 | {"avx512f", "avx512bw", "avx512vl", "avx512_vnni", "vaes"},
    "neon-noaes": {"asimd"},
    "neon": {"asimd", "aes"},
}

# Faults to plant in a copy of the source, to show that a check can fail: file, old text, new text.
FAULTS = {
    "branch on rejection": (
        "frodokem.c",
        "copy_if_nonzero(k, s, key_bytes(kem), changed);",
        "if (changed) { memcpy(k, s, key_bytes(kem)); wipe(u, 1); }",
    ),
    "address from noise": (
        "exchange.c",
        "work->backend->sample(matrix, count, work->kem->noise);",
        "work->backend->sample(matrix, count, work->kem->noise);"
        "static volatile uint8_t table[256]; matrix[0] += table[matrix[0] & 255];",
    ),
    "comparison stops early": ("secret.h", "bits |= x ^ y;", "if (x != y) { return 1; }"),
    "avx512 sampler skips zeros": (
        "backends/avx512.c",
        "UNROLLED for (short span = 8;",
        "if (_mm512_cmpgt_epi16_mask(t, _mm512_set1_epi16(noise->steps[0]))) UNROLLED for (short span = 8;",
    ),
    "avx512 multiplier skips zeros": (
        "backends/avx512_products.c",
        "__m512i pair = in_every_pair(&factors[k][i]);",
        "if (!factors[k][i] && !factors[k][i + 1]) { continue; }"
        " __m512i pair = in_every_pair(&factors[k][i]);",
    ),
    "avx2 sampler skips zeros": (
        "backends/avx2.c",
        "__m256i step = _mm256_set1_epi16(noise->steps[i]);",
        "__m256i step = _mm256_set1_epi16(noise->steps[i]);"
        " if (_mm256_testz_si256((__m256i)t[0], (__m256i)t[0])) { break; }",
    ),
    "avx2 multiplier skips zeros": (
        "backends/avx2.c",
        "sum += rows[i] * factors[k][i];",
        "if (s[k * n + i]) { sum += rows[i] * factors[k][i]; PIN(sum); }",
    ),
    "vaes products skip zeros": (
        "backends/vaes.c",
        "sums[k] += (a0 + s[1].by[half][k])",
        "if (!s[0].by[half][k][0] && !s[1].by[half][k][0]) { sums[k] += a0 * a1; PIN(sums[k]); return; }"
        " sums[k] += (a0 + s[1].by[half][k])",
    ),
    "stack not wiped": ("lwe.c", "    wipe_callee_stack();", "    (void)wipe_callee_stack;"),
}


def tool(name):
    if not shutil.which(name):
        raise RuntimeError(f"{name} is missing; install the package {_PACKAGES.get(name, name)}")
    return name


def missing_cpu_features(backend):
    return sorted(_CPU_FLAGS[backend] - set((cpu_field("flags") or cpu_field("Features")).split()))


def fastest_backend():
    return [backend for backend in _CPU_FLAGS if not missing_cpu_features(backend)][-1]


@dataclass(frozen=True)
class Build:
    directory: Path
    compiler: str
    flags: tuple[str, ...]

    @property
    def prefix(self):
        return self.directory / "prefix"

    def program(self, name, *link_flags):
        """NAME.c from this folder, linked with the library's objects so that it can reach the kernels too."""
        path = self.directory / name
        if not path.exists():
            inputs = [HERE / f"{name}.c", *sorted((self.directory / "build/CMakeFiles/lwe.dir").rglob("*.o"))]
            flags = [*self.flags, *WARNINGS, f"-I{self.directory}/source", "-pthread", "-Wl,-z,now"]
            if name == "driver" and (self.compiler == ARM_COMPILER or platform.machine() == "aarch64"):
                flags.append("-Wl,--wrap=getauxval")
            process.run([self.compiler, *flags, *inputs, *link_flags, "-o", path], doing=f"build {name}.c")
        return path


def build(directory, compiler="gcc", flags=("-O3",), faults=()):
    source = shutil.copytree(ROOT / "native/lwe", directory / "source")
    for file, old, new in map(FAULTS.__getitem__, faults):
        text = (source / file).read_text()
        assert text.count(old) == 1, f"{file} has changed: update FAULTS"
        (source / file).write_text(text.replace(old, new))
    options = {
        "CMAKE_C_COMPILER": tool(compiler),
        "CMAKE_C_FLAGS": " ".join(WARNINGS),
        "CMAKE_C_FLAGS_RELEASE": " ".join(flags),
        "CMAKE_INSTALL_PREFIX": directory / "prefix",
    }
    if compiler == ARM_COMPILER and platform.machine() != "aarch64":
        options |= {"CMAKE_SYSTEM_NAME": "Linux", "CMAKE_SYSTEM_PROCESSOR": "aarch64"}
    cmake.configure(source, directory / "build", options, what="liblwe")
    cmake.build(directory / "build", what=f"liblwe with {compiler} {' '.join(flags)}")
    return Build(directory, compiler, tuple(flags))
