package standin

import (
	"strings"
	"testing"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task/repo"
)

// A GH is a directory to put on PATH. It holds a stand-in for gh that remembers the latest pull request,
// and stores its title, body and base in files of those names.
type GH struct{ testenv.Dir }

// NewGH returns one with no pull request yet.
func NewGH(t testing.TB) GH {
	gh := GH{testenv.NewDir(t)}
	gh.Script("gh", `cd "$(dirname "$0")"; verb=$2; shift 2
while [ $# -gt 0 ]; do
	case $1 in
	--title|--body|--base|--head) printf %s "$2" > "${1#--}"; shift;;
	--json) shift;;
	-*) echo "unknown flag: $1" >&2; exit 1;;
	esac
	shift
done
case $verb in
create) echo x >> created; echo OPEN > state; echo "https://github.example/acme/shop/pull/$(($(wc -l < created)))";;
view) [ -f state ] || { echo "no pull requests found for branch" >&2; exit 1; }
	echo "{\"state\":\"$(cat state)\",\"url\":\"https://github.example/acme/shop/pull/$(($(wc -l < created)))\"}";;
esac`)
	return gh
}

// SetState changes the state of the latest pull request, as a person would by merging or closing it.
func (gh GH) SetState(state repo.PullRequestState) { gh.Write("state", strings.ToUpper(string(state))) }
