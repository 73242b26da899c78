// The sum or the softmax of (ROWS, LENGTH, COLUMNS) packets along its middle axis.
// A packet is one float, or four columns, or four steps of the axis.
alias Packet = $packet;

@group(0) @binding(0) var<storage, read> x: array<Packet>;
@group(0) @binding(1) var<storage, read_write> y: array<$result>;

const LENGTH = ${length}u;
const SOFTMAX = $softmax;
// A lane keeps its first packets in registers, so an axis that they cover is read only once.
const HELD = min(16u, (LENGTH + LANES - 1) / LANES);
const PADDING = Packet(select(0f, -3e38f, SOFTMAX));

var<workgroup> partial: array<Packet, WIDTH * LANES>;

// Over a column's lanes. Every invocation must come here, even one with no element.
fn combined(local: vec3u, value: Packet, greatest: bool) -> Packet {
    let at = local.y * WIDTH + local.x;
    workgroupBarrier();
    partial[at] = value;
    for (var half = LANES / 2; half > 0; half /= 2) {
        workgroupBarrier();
        if local.y < half {
            let other = partial[at + half * WIDTH];
            partial[at] = select(partial[at] + other, max(partial[at], other), greatest);
        }
    }
    workgroupBarrier();
    return partial[local.x];
}

// The sum of a packet's four steps is one float.
fn result(value: Packet) -> $result {
    return value$swizzle;
}

fn term(value: Packet, top: Packet) -> Packet {
    if SOFTMAX { return exp(max(value - top, Packet(-100))); }
    return value;
}

@compute @workgroup_size(WIDTH, LANES)
fn main(own: Invocation) {
    let place = place_of(own);
    let first = select(0, place.row * LENGTH * COLUMNS + place.column, place.inside);
    let lane = own.local.y % LANES;
    var held: array<Packet, HELD>;
    for (var i = 0u; i < HELD; i++) {
        let step = lane + i * LANES;
        held[i] = select(PADDING, x[first + min(step, LENGTH - 1) * COLUMNS], step < LENGTH);
    }
    var top = PADDING;
    if SOFTMAX {
        for (var i = 0u; i < HELD; i++) { top = max(top, held[i]); }
        for (var step = lane + HELD * LANES; step < LENGTH; step += LANES) {
            top = max(top, x[first + step * COLUMNS]);
        }
        top = combined(own.local, top, true);
        top = Packet($highest);
    }
    var sum = Packet();
    for (var i = 0u; i < HELD; i++) {
        held[i] = term(held[i], top);
        sum += held[i];
    }
    for (var step = lane + HELD * LANES; step < LENGTH; step += LANES) {
        sum += term(x[first + step * COLUMNS], top);
    }
    sum = combined(own.local, sum, false);
    let total = $total;
    if !place.inside { return; }
    if SOFTMAX {
        let scale = 1 / total;
        for (var i = 0u; i < HELD; i++) {
            let step = lane + i * LANES;
            if step < LENGTH { y[first + step * COLUMNS] = result(held[i] * scale); }
        }
        for (var step = lane + HELD * LANES; step < LENGTH; step += LANES) {
            y[first + step * COLUMNS] = result(term(x[first + step * COLUMNS], top) * scale);
        }
    } else if lane == 0 {
        y[place.row * COLUMNS + place.column] = result(Packet(total));
    }
}
