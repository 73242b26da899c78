// C = A B. A workgroup has a tile of 128 by 128, and takes 8 steps of K at a time.
// Each of its 256 invocations keeps four blocks of 4 by 4, 64 apart, in registers.
@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> c: array<f32>;

const M = ${m}u;
const K = ${k}u;
const N = ${n}u;

// By step of K, then by four rows of A or four columns of B. A's steps are 33 apart, so that
// neighbouring invocations store to different banks.
var<workgroup> tile_a: array<vec4f, 8 * 33>;
var<workgroup> tile_b: array<vec4f, 8 * 32>;

// Past M or N, any element will do: that part of the tile is not stored.
fn from_a(row: u32, k: u32) -> vec4f {
    let at = min(row + vec4u(0, 1, 2, 3), vec4u(M - 1)) * K + min(k, K - 1);
    return select(vec4f(0), vec4f(a[at.x], a[at.y], a[at.z], a[at.w]), k < K);
}

fn from_b(k: u32, column: u32) -> vec4f {
    let at = min(k, K - 1) * N + min(column + vec4u(0, 1, 2, 3), vec4u(N - 1));
    return select(vec4f(0), vec4f(b[at.x], b[at.y], b[at.z], b[at.w]), k < K);
}

fn plus_outer(sum: mat4x4f, down: vec4f, across: vec4f) -> mat4x4f {
    return mat4x4f(
        fma(down.xxxx, across, sum[0]),
        fma(down.yyyy, across, sum[1]),
        fma(down.zzzz, across, sum[2]),
        fma(down.wwww, across, sum[3]),
    );
}

var<private> sums: array<mat4x4f, 4>;

fn multiply(k: u32, own: vec2u) {
    let upper = tile_a[k * 33 + own.y];
    let lower = tile_a[k * 33 + own.y + 16];
    let left = tile_b[k * 32 + own.x];
    let right = tile_b[k * 32 + own.x + 16];
    sums[0] = plus_outer(sums[0], upper, left);
    sums[1] = plus_outer(sums[1], upper, right);
    sums[2] = plus_outer(sums[2], lower, left);
    sums[3] = plus_outer(sums[3], lower, right);
}

fn store_row(row: u32, column: u32, values: vec4f) {
    if row < M {
        let at = row * N + column;
        if column < N { c[at] = values.x; }
        if column + 1 < N { c[at + 1] = values.y; }
        if column + 2 < N { c[at + 2] = values.z; }
        if column + 3 < N { c[at + 3] = values.w; }
    }
}

fn store(row: u32, column: u32, block: mat4x4f) {
    store_row(row, column, block[0]);
    store_row(row + 1, column, block[1]);
    store_row(row + 2, column, block[2]);
    store_row(row + 3, column, block[3]);
}

// To the dispatch, a tile is WIDTH columns of one row.
@compute @workgroup_size(WIDTH)
fn main(own: Invocation) {
    let place = place_of(own);
    let top = place.row * 128;
    let left = place.column / WIDTH * 128;
    let i = own.local.x;
    let block = vec2u(i % 16, i / 16);
    var next_a = from_a(top + i / 8 * 4, i % 8);
    var next_b = from_b(i / 32, left + i % 32 * 4);
    for (var k = 8u; k < K + 8; k += 8) {
        tile_a[i % 8 * 33 + i / 8] = next_a;
        tile_b[i] = next_b;
        workgroupBarrier();
        // These loads are under way while the arithmetic runs.
        next_a = from_a(top + i / 8 * 4, k + i % 8);
        next_b = from_b(k + i / 32, left + i % 32 * 4);
        multiply(0, block); multiply(1, block); multiply(2, block); multiply(3, block);
        multiply(4, block); multiply(5, block); multiply(6, block); multiply(7, block);
        workgroupBarrier();
    }
    let row = top + block.y * 4;
    let column = left + block.x * 4;
    store(row, column, sums[0]);
    store(row, column + 64, sums[1]);
    store(row + 64, column, sums[2]);
    store(row + 64, column + 64, sums[3]);
}
