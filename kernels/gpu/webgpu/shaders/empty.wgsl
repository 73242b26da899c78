// As little as a shader can do, for the time that a launch takes.
@group(0) @binding(0) var<storage, read_write> word: u32;

@compute @workgroup_size(WIDTH)
fn main() {
    word = 0;
}
