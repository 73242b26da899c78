// c = a (+ or *) b, each of which may lack some of c's axes.
@group(0) @binding(0) var<storage, read> a: array<$packet>;
@group(0) @binding(1) var<storage, read> b: array<$packet>;
@group(0) @binding(2) var<storage, read_write> c: array<$packet>;

@compute @workgroup_size(WIDTH)
fn main(own: Invocation) {
    let place = place_of(own);
    if place.inside {
        c[place.row * COLUMNS + place.column] = a[$in_a] $operator b[$in_b];
    }
}
