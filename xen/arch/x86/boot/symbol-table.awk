# Turns the output of `nm -nS` into the assembly source of the table that common/symbols.c reads.
# A function with no size runs up to the next symbol. The image lies in one aligned 4 GiB, so only
# the low halves of addresses are stored.

function add_function(size) {
    entries[count] = sprintf("0x%s, %s, name%d - table", start, size, count)
    names[count++] = name
    name = ""
}

BEGIN { count = 0 }

$NF == "symbol_table" { base = substr($1, 1, 8) }
$NF == "symbol_table_size" { room = $1 }

NF >= 3 && $(NF - 1) ~ /^[tTdDrR]$/ {
    if (name != "" && substr($1, 9) != start)
        add_function("0x" substr($1, 9) " - 0x" start)

    start = substr($1, 9)
    name = $(NF - 1) ~ /[tT]/ && $NF !~ /_end$/ ? $NF : ""
    if (NF == 4 && $3 ~ /[tT]/) {
        # The compiler marks its copies of a function with a suffix.
        name = $4
        sub(/\..*/, "", name)
        add_function("0x" $2)
    }
}

END {
    printf "table:\n.quad 0x%s00000000\n.long %d\n", base, count
    for (i = 0; i < count; i++)
        print ".long " entries[i]
    for (i = 0; i < count; i++)
        printf "name%d: .asciz \"%s\"\n", i, names[i]

    # This fails if the table has outgrown the room that the linker script gives it.
    print ".org 0x" room
}
