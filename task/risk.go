package task

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/lazy"
	"github.com/longhaul/longhaul/internal/pure/text"
)

// A risk is a reason not to commit a file. Its value completes "the file ...".
type risk string

const (
	riskSecrets    risk = "usually holds secrets"
	riskPrivateKey risk = "holds a private key"
	riskSize       risk = "is over 100 MiB, which forges such as GitHub refuse"
)

const (
	maxForgeSize = 100 << 20
	// keySearchSize is how far into a file a private key is looked for.
	keySearchSize = 64 << 10
)

var (
	secretsFiles = strings.Fields(`.env[._\-]?* *.env [._]netrc .pgpass .pypirc .git-credentials
		id_[rd]sa id_ecdsa id_ecdsa_sk id_ed25519 id_ed25519_sk ?*.p12 ?*.pfx ?*.jks ?*.tfstate`)
	// template marks the names of files that show which settings there are, without their values.
	template = lazy.Regexp(`(^|[._-])(example|sample|template|tmpl|tpl|dist|defaults?|schema|md|ts|js)([._-]|$)`)
	// privateKey wants the key as well as its heading, which code and manuals mention.
	privateKey = lazy.Regexp(`-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----(\s|\\[rn]|[\w-]+: [^\n]*\n)+[A-Za-z0-9+/]{40}|(?m)^PuTTY-User-Key-File-\d: |AGE-SECRET-KEY-1[0-9A-Z]{58}`)
)

// riskOf judges a changed file by its name, its size and its start. Secrets
// count only in a new file: one that was committed before has been decided on.
func riskOf(change Change, size int64, start []byte) risk {
	name := strings.ToLower(path.Base(change.Path))
	switch {
	case change.Kind == Deleted:
	case size > maxForgeSize:
		return riskSize
	case change.Kind != Added:
	case mentionsKey(start) && privateKey().Match(start):
		return riskPrivateKey
	case isSecretsFile(name) && !template().MatchString(name), strings.HasSuffix("/"+change.Path, "/.aws/credentials"):
		return riskSecrets
	}
	return ""
}

func isSecretsFile(name string) bool {
	return slices.ContainsFunc(secretsFiles, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // the patterns are valid
		return matches
	})
}

// mentionsKey spares nearly every file the slow search.
func mentionsKey(content []byte) bool {
	return bytes.Contains(content, []byte("PRIVATE KEY")) || bytes.Contains(content, []byte("PuTTY-")) || bytes.Contains(content, []byte("AGE-SECRET"))
}

// risks maps the path of each risky file to its risk.
type risks map[string]risk

// risksAmong judges changes to the work tree.
func risksAmong(ctx context.Context, repo Repo, changes []Change) risks {
	found := risks{}
	for _, change := range changes {
		var size int64
		var start []byte
		if change.Kind != Deleted {
			size, start, _ = repo.Peek(ctx, change.Path, keySearchSize) // one that has just gone is judged by its name
		}
		if r := riskOf(change, size, start); r != "" {
			found[change.Path] = r
		}
	}
	return found
}

// phrases has one for each kind of risk.
func (found risks) phrases() (phrases []string) {
	for _, r := range []risk{riskPrivateKey, riskSecrets, riskSize} {
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(found)), func(name string) bool { return found[name] != r })
		if len(names) > 0 {
			phrases = append(phrases, fmt.Sprintf("a file that %s (%s)", r, text.List(names, 5)))
		}
	}
	return phrases
}

func (found risks) cautions() []string {
	return convert(found.phrases(), func(phrase string) string { return "the work has " + phrase })
}

// warnOfRisks is for changes that may not be committed yet.
func warnOfRisks(ctx context.Context, c *call, changes []Change) {
	for _, sentence := range risksAmong(ctx, c.repo, changes).phrases() {
		c.warnf("the step's work has %s; unless that is meant, add it to .gitignore, and if git log shows it committed already, tell the user", sentence)
	}
}

// warnOfCommittedRisks is for changes that have just been committed.
func warnOfCommittedRisks(ctx context.Context, c *call, changes []Change) {
	for _, sentence := range risksAmong(ctx, c.repo, changes).phrases() {
		c.warnf("the commit holds %s; unless that was meant, tell the user, so that they can take it out of history before it is shared", sentence)
	}
}
