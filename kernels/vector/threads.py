"""A barrier and a clock for compiled code, which runs without Python's lock."""

from llvmlite import ir

from benchfleet.kernels.vector.control import Int, loop, when
from benchfleet.kernels.vector.dtypes import S64
from benchfleet.kernels.vector.memory import Pointer
from benchfleet.kernels.vector.routine import routine
from benchfleet.kernels.vector.trace import I32, I64, builder, call, stack_slot

_SPINS_BEFORE_YIELDING = 2000
_FOR_EVER = 1 << 62


@routine
def meet(counter: Int, threads: Int) -> None:
    """Return when all threads have arrived. `counter` is the address of their arrival count."""
    emit, arrivals = builder(), Pointer.at(counter, S64).ir
    ticket = emit.atomic_rmw("add", arrivals, I64(1), "acq_rel")
    everyone = (Int(emit.udiv(ticket, threads.ir)) + 1) * threads
    for spins in loop(0, _FOR_EVER):
        with when(Int(emit.load_atomic(arrivals, "acquire", 8)) > everyone - 1):
            emit.ret(I64(0))
        with when(spins > _SPINS_BEFORE_YIELDING):  # A thread may be waiting for this core.
            call("sched_yield", I32, [])


@routine
def nanoseconds(clock: Int) -> Int:
    slot = stack_slot(ir.ArrayType(I64, 2))
    call("clock_gettime", I32, [builder().trunc(clock.ir, I32), slot])
    fields = Pointer(slot, S64).view(S64)
    return fields.read() * 1_000_000_000 + (fields + 1).read()


@routine
def pass_turns(repeats: Int, line: Int, side: Int) -> None:
    """Count up in turns with another thread: side 0 after even numbers, and 1 after odd ones."""
    emit, count = builder(), Pointer.at(line, S64).ir
    for _ in loop(0, repeats):
        waiting, passing = emit.append_basic_block(), emit.append_basic_block()
        emit.branch(waiting)
        emit.position_at_end(waiting)
        seen = emit.load_atomic(count, "acquire", 8)
        emit.cbranch(Int(emit.and_(seen, I64(1))).equals(side), passing, waiting)
        emit.position_at_end(passing)
        emit.store_atomic(emit.add(seen, I64(1)), count, "release", 8)
