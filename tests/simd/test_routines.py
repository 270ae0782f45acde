import llvmlite.binding as llvm
import numpy as np
import pytest

from nearkin.metrics.norms import Norm
from nearkin.search.engine.quantizer import BYTES, SHORTS, SINGLE
from nearkin.search.strategies.scan import scan_tile
from nearkin.simd import isa
from nearkin.simd.networks import copy_chosen
from nearkin.simd.routine import Routine, generate_ir, optimised_module
from nearkin.simd.row_tile import RowTile
from nearkin.simd.tile import AllScores, PrefixTile, RowScore

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
# The target, and the instructions that its Euclidean and Manhattan byte tiles must be made of.
EXPECTED = [
    ("avx512-vnni", X86, "vpdpbusd", "vpsadbw"),
    ("avx512", X86, "vpmaddwd", "vpsadbw"),
    ("avx2-vnni", X86, "vpdpbusd", "vpsadbw"),
    ("avx2", X86, "vpmaddwd", "vpsadbw"),
    ("arm", ARM, "udot", "uabd"),
    ("portable", ARM, "ret", "ret"),
]


def test_every_instruction_set_is_listed():
    assert [name for name, *_ in EXPECTED] == list(isa.INSTRUCTION_SETS)


@pytest.mark.parametrize(("name", "triple", "product", "gap"), EXPECTED)
def test_tiles_compile_for_cpus_other_than_this_one(name, triple, product, gap):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    chosen = isa.INSTRUCTION_SETS[name]
    features = ",".join(f"+{feature}" for feature in chosen.features)
    machine = llvm.Target.from_triple(triple).create_target_machine(features=features)
    squared, plain = (scan_tile(chosen, Norm(p), BYTES) for p in (2.0, 1.0))
    floats = scan_tile(chosen, Norm(2.0), SINGLE).arithmetic
    for recipe, instruction in (
        (squared, product),
        (RowScore(squared.arithmetic), product),
        (PrefixTile(squared), product),
        (AllScores(squared), product),
        (plain, gap),
        (scan_tile(chosen, Norm(2.0), SHORTS), "ret"),
        (scan_tile(chosen, Norm(2.0), SINGLE), "sub"),
        (RowTile(floats, chosen.tile_queries, 32, chosen.tile_vectors, BYTES, scaled=True), "sub"),
    ):
        assert instruction in machine.emit_assembly(
            optimised_module(generate_ir(recipe.write, machine), machine)
        )


def test_an_instruction_set_can_be_forced(monkeypatch):
    monkeypatch.setenv("NEARKIN_SIMD", "portable")
    assert isa.chosen.__wrapped__().name == "portable"
    monkeypatch.setenv("NEARKIN_SIMD", "mmx")
    with pytest.raises(ValueError, match=r"runs only .*portable"):
        isa.chosen.__wrapped__()


@pytest.mark.parametrize("compress", [False, True] if "avx512" in isa.runnable() else [False])
def test_chosen_lanes_are_copied_in_order(compress):
    def write(code, source, target, mask):
        return copy_chosen(code, [source], [target], mask, code.constant(64), compress)

    copy, source = Routine(write), np.arange(64, dtype=np.int32)
    for mask in (0, -1, -(2**63), *np.random.default_rng(0).integers(-(2**63), 2**63, 20).tolist()):
        target = np.zeros(80, np.int32)
        count = copy(source, target, mask)
        assert target[:count].tolist() == [lane for lane in range(64) if mask >> lane & 1]
