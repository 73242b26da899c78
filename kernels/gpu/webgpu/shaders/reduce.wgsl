// The sum or the softmax of (ROWS, LENGTH, COLUMNS) along its middle axis.
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;

const LENGTH = ${length}u;
const SOFTMAX = $softmax;

var<workgroup> partial: array<f32, WIDTH * LANES>;

// Over a column's lanes. Every invocation must come here, even one with no element.
fn combined(local: vec3u, own: f32, greatest: bool) -> f32 {
    let at = local.y * WIDTH + local.x;
    workgroupBarrier();
    partial[at] = own;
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

@compute @workgroup_size(WIDTH, LANES)
fn main(own: Invocation) {
    let place = place_of(own);
    let first = place.row * LENGTH * COLUMNS + place.column;
    let end = select(0, LENGTH, place.inside);
    var top = -3e38f;
    if SOFTMAX {
        for (var i = own.local.y; i < end; i += LANES) {
            top = max(top, x[first + i * COLUMNS]);
        }
        top = combined(own.local, top, true);
    }
    var sum = 0f;
    for (var i = own.local.y; i < end; i += LANES) {
        let value = x[first + i * COLUMNS];
        if SOFTMAX { sum += exp(value - top); } else { sum += value; }
    }
    sum = combined(own.local, sum, false);
    if SOFTMAX {
        for (var i = own.local.y; i < end; i += LANES) {
            y[first + i * COLUMNS] = exp(x[first + i * COLUMNS] - top) / sum;
        }
    } else if place.inside && own.local.y == 0 {
        y[place.row * COLUMNS + place.column] = sum;
    }
}
