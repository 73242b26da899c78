// y = f(x), in packets of four or eight elements. Each invocation has EACH packets.
@group(0) @binding(0) var<storage, read> source: array<$source>;
@group(0) @binding(1) var<storage, read_write> result: array<$result>;

const PACKETS = ${packets}u;
const EACH = ${each}u;

// Half of erfc(z), for z >= 0, to 1e-7: Abramowitz and Stegun, 7.1.26.
fn tail(z: vec4f) -> vec4f {
    let t = 1.0 / (1.0 + 0.3275911 * z);
    let high = 1.421413741 + t * (-1.453152027 + t * 1.061405429);
    return 0.5 * t * (0.254829592 + t * (-0.284496736 + t * high)) * exp(-z * z);
}

fn f(x: vec4f) -> vec4f {
    let zero = vec4f(0);
    let one = vec4f(1);
    return $formula;
}

// Halves are widened, as on the CPU, so the device needs no f16 of its own.
fn on_halves(packed: vec2u) -> vec2u {
    let y = f(vec4f(unpack2x16float(packed.x), unpack2x16float(packed.y)));
    return vec2u(pack2x16float(y.xy), pack2x16float(y.zw));
}

const BYTE_SHIFTS = vec4u(0, 8, 16, 24);

fn to_bytes(x: vec4f) -> u32 {
    let bytes = vec4u(x) << BYTE_SHIFTS;
    return bytes.x | bytes.y | bytes.z | bytes.w;
}

fn from_bytes(packed: u32) -> vec4f {
    return vec4f((vec4u(packed) >> BYTE_SHIFTS) & vec4u(255));
}

@compute @workgroup_size(WIDTH)
fn main(own: Invocation) {
    let place = place_of(own);
    // A workgroup's packets are neighbours. All its loads are under way before the first is used.
    let first = (place.column - own.local.x) * EACH + own.local.x;
    var packets: array<$source, EACH>;
    for (var i = 0u; i < EACH; i++) {
        packets[i] = source[min(first + i * WIDTH, PACKETS - 1)];
    }
    for (var i = 0u; i < EACH; i++) {
        let packet = packets[i];
        if place.row == 0 && first + i * WIDTH < PACKETS {
            result[first + i * WIDTH] = $step;
        }
    }
}
