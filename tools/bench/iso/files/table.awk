# Turns lines of "SYSTEM MEASURE VALUE" into a table, with a column for each of the `names`.

{
    if (!($2 in largest))
        measures[++rows] = $2
    if ($3 >= largest[$2])
        largest[$2] = $3
    values[$1, $2, ++count[$1, $2]] = $3
}

# The mean and the sample standard deviation, which one run does not have.
function cell(name, measure, scale, format,    n, i, mean, squares) {
    n = count[name, measure]
    if (!n)
        return "no result"
    for (i = 1; i <= n; i++)
        mean += values[name, measure, i] / n
    for (i = 1; i <= n; i++)
        squares += (values[name, measure, i] - mean) ^ 2
    if (n == 1)
        return sprintf(format, mean / scale)
    return sprintf(format " (" format ")", mean / scale, sqrt(squares / (n - 1)) / scale)
}

function row(measure, label, scale, format,    i) {
    printf "%-17s", label
    for (i = 1; i <= columns; i++)
        printf " %14s", cell(systems[i], measure, scale, format)
    print ""
}

END {
    columns = split(names, systems, ",")
    printf "%-17s", ""
    for (column = 1; column <= columns; column++)
        printf " %14s", systems[column]
    print ""
    row("cpus", "CPUs", 1, "%d")
    for (number = 1; number <= rows; number++) {
        measure = measures[number]
        if (measure ~ /^(elapsed|system|user)$/)
            row(measure, measure ", s", 1, "%.2f")
        else if (largest[measure] >= 1e7)
            row(measure, measure ", M ticks", 1e6, "%.1f")
        else if (largest[measure] >= 1e4)
            row(measure, measure ", k ticks", 1e3, "%.1f")
        else if (measure != "cpus")
            row(measure, measure ", ticks", 1, "%.0f")
    }
}
