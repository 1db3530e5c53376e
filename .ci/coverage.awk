# Prints the share of each package's statements that the given coverage profiles reach. It fails if a package in task or
# orchestrate is under "least" percent. The fakes, whose names end in "test", are left out.
$1 != "mode:" {
	statements[$1] = $2
	reached[$1] += $3
}
END {
	for (block in statements) {
		package = block
		sub(/\/[^\/]*$/, "", package)
		if (package ~ /test$/) continue
		total[package] += statements[block]
		if (reached[block]) covered[package] += statements[block]
	}
	for (package in total) {
		if (!total[package]) continue
		percent = 100 * covered[package] / total[package]
		low = percent < least && package ~ /\/longhaul\/(task|orchestrate)(\/|$)/
		printf "%s %.1f%%%s\n", package, percent, (low ? ", which is under " least "%" : "")
		failed = failed || low
		measured = 1
	}
	exit failed || !measured
}
