package demo

import (
	"fmt"
	"strings"

	"github.com/longhaul/longhaul/task"
)

// projectFiles returns the demo's project. It is written in shell, so that its tests run on any machine
// that can run checks.
func projectFiles() map[string]string {
	return map[string]string{
		task.PolicyFile:       "verification:\n  protect: [acceptance/]\n",
		"cart.sh":             cart,
		"test.sh":             testRunner,
		"tests/cart":          "500 total 250 2\n0 total 250 0\n",
		"acceptance/shipping": "490 shipping 4999\n0 shipping 5000\n",
	}
}

const cart = `# All amounts are in cents.

# total PRICE COUNT
total() {
	echo $(($1 * $2))
}

# shipping SUBTOTAL
shipping() {
	if [ "$1" -ge 5000 ]; then echo 0; else echo 490; fi
}

# format CENTS
format() {
	printf '%d.%02d\n' $(($1 / 100)) $(($1 % 100))
}
`

// testRunner runs test files, in which each line is an expected result followed by a call. It reports as
// coverage the share of the functions that are called.
const testRunner = `. ./cart.sh
status=0
cat "$@" | while read -r want call; do
	got=$($call 2>&1)
	if [ "$got" = "$want" ]; then echo "ok    $call"; else echo "FAIL  $call: got $got, want $want"; exit 1; fi
done || status=1
called=$(cut -d' ' -f2 "$@" | sort -u | wc -l)
all=$(grep -c '() {' cart.sh)
echo "TOTAL" $((all)) $((all - called)) "$((100 * called / all))%"
exit $status
`

// withCoupons returns the cart with a function that rounds as given.
func withCoupons(rounding string) string {
	return strings.Replace(cart, "# shipping SUBTOTAL", fmt.Sprintf(`# discount SUBTOTAL CODE
discount() {
	case $2 in
	WELCOME) percent=10 ;;
	SPRING) percent=25 ;;
	*) percent=0 ;;
	esac
	echo $((%s))
}

# shipping SUBTOTAL`, rounding), 1)
}

func withCheckout(source string) string {
	return strings.Replace(source, `# format CENTS
format() {
	printf '%d.%02d\n' $(($1 / 100)) $(($1 % 100))
}`, `# checkout SUBTOTAL CODE
# Shipping is judged after the discount.
checkout() {
	due=$(($1 - $(discount "$1" "$2")))
	format $((due + $(shipping "$due")))
}

# format CENTS
format() {
	printf '$%d.%02d\n' $(($1 / 100)) $(($1 % 100))
}`, 1)
}
