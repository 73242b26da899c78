// Goes before every shader. geometry.py says what these mean.
const ROWS = ${rows}u;
const COLUMNS = ${columns}u;
const WIDTH = ${width}u;
const LANES = ${lanes}u;
const ROW_GROUPS = ${row_groups}u;

struct Invocation {
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_id) local: vec3u,
}

struct Place { row: u32, column: u32, inside: bool }

fn place_of(own: Invocation) -> Place {
    let group = own.group.x + own.grid.x * (own.group.y + own.grid.y * own.group.z);
    let row = group / ROW_GROUPS;
    let column = group % ROW_GROUPS * WIDTH + own.local.x;
    return Place(row, column, row < ROWS && column < COLUMNS);
}

