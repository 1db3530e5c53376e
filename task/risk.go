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
	"github.com/longhaul/longhaul/internal/pure/secret"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/repo"
)

// A risk is a reason not to commit a file. Its value completes "the file ...".
type risk string

const (
	riskSecrets    risk = "usually holds secrets"
	riskPrivateKey risk = "holds a private key"
	riskIncluded   risk = "was copied in through .worktreeinclude"
	riskExposed    risk = "was there, and ignored, before the step began"
	riskSize       risk = "is over 100 MiB, which forges such as GitHub refuse"
)

// riskVariable is followed by the name of a secret environment variable.
const riskVariable risk = "holds the value of $"

// isMasked reports whether masking the environment's secrets makes such a file fit to be shown.
func (r risk) isMasked() bool { return strings.HasPrefix(string(r), string(riskVariable)) }

const (
	maxForgeSize = 100 << 20
	// keySearchSize is how far into a file a private key is looked for.
	keySearchSize = 64 << 10
	// minCopySize is the size below which two files are often alike by chance, as two that hold {} are.
	minCopySize = 8
)

var (
	secretsFiles = strings.Fields(`.env[._\-]?* *.env [._]netrc .pgpass .pypirc .git-credentials
		id_[rd]sa id_ecdsa id_ecdsa_sk id_ed25519 id_ed25519_sk ?*.p12 ?*.pfx ?*.jks ?*.tfstate`)
	// template marks the names of files that show which settings there are, without their values.
	template = lazy.Regexp(`(^|[._-])(example|sample|template|tmpl|tpl|dist|defaults?|schema|md|ts|js)([._-]|$)`)
	// privateKey wants the key as well as its heading, which code and manuals mention.
	privateKey = lazy.Regexp(`-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----(\s|\\[rn]|[\w-]+: [^\n]*\n)+[A-Za-z0-9+/]{40}|(?m)^PuTTY-User-Key-File-\d: |AGE-SECRET-KEY-1[0-9A-Z]{58}`)
)

// A suspect is a file version that is risky unless the step's base shows that it has been decided on.
type suspect struct {
	repo.File
	// ifNew counts only if the base has no file at the path, and always counts whatever the base has there.
	ifNew, always risk
	// values holds the secrets of the environment that the file contains.
	values []secret.Value
}

// suspect judges a file by itself.
func suspectOf(c repo.Content, secrets *secret.Masker) suspect {
	s := suspect{File: c.File, values: secrets.Find(c.Data)}
	switch {
	case c.Size > maxForgeSize:
		s.always = riskSize
	case c.SameAsIncluded && len(bytes.TrimSpace(c.Data)) >= minCopySize:
		s.always = riskIncluded
	}
	name, start := strings.ToLower(path.Base(c.Path)), c.Data[:min(len(c.Data), keySearchSize)]
	switch {
	case mentionsKey(start) && privateKey().Match(start):
		s.ifNew = riskPrivateKey
	case isSecretsFile(name) && !template().MatchString(name), strings.HasSuffix("/"+c.Path, "/.aws/credentials"):
		s.ifNew = riskSecrets
	case c.Included:
		s.ifNew = riskIncluded
	case c.WasIgnored:
		s.ifNew = riskExposed
	}
	return s
}

// A precedent is what a step's base has committed. None of that is asked about again.
type precedent struct {
	// idAt maps each path to the ID of its file, and ids holds those IDs.
	idAt map[string]string
	ids  map[string]bool
	// values holds those of the suspects' secrets that some file contains.
	values map[secret.Value]bool
}

func (s suspect) risk(base precedent) risk {
	id, isOld := base.idAt[s.Path]
	switch {
	case id == s.ID:
		return ""
	case s.always == riskSize:
		return riskSize
	case s.ifNew != "" && !isOld:
		return s.ifNew
	case s.always != "" && !base.ids[s.ID]:
		return s.always
	}
	for _, value := range s.values {
		if !base.values[value] {
			return riskVariable + risk(value.Name)
		}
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

// risks maps each risky file version to its risk.
type risks map[repo.File]risk

// A riskJudge finds the risky files in a repository.
type riskJudge struct {
	repo Repo
	// workspace has the environment whose secrets are looked for.
	workspace Workspace
}

func (c *call) judge() riskJudge { return riskJudge{c.history(), c.workspace} }

// changes judges the changes that a step makes to the commit base.
func (j riskJudge) changes(ctx context.Context, base string, changes []repo.Change) (risks, error) {
	present := without(changes, func(c repo.Change) bool { return c.Kind == repo.Deleted })
	return j.files(ctx, base, convert(present, func(c repo.Change) repo.File { return c.File }))
}

// files judges file versions that are to be committed on top of base, which is empty for a first commit.
// It reads the base only if one of them is suspect, so ordinary work costs no more than reading the files.
func (j riskJudge) files(ctx context.Context, base string, files []repo.File) (risks, error) {
	if len(files) == 0 {
		return nil, nil
	}
	secrets := secret.FromEnv(j.workspace.Environ())
	var suspects []suspect
	err := j.repo.Read(ctx, files, maxForgeSize, func(c repo.Content) {
		if s := suspectOf(c, secrets); s.ifNew != "" || s.always != "" || len(s.values) > 0 {
			suspects = append(suspects, s)
		}
	})
	if err != nil || len(suspects) == 0 {
		return nil, err
	}
	decided, err := precedentIn(ctx, j.repo, base, suspects, secrets)
	if err != nil {
		return nil, err
	}
	found := risks{}
	for _, s := range suspects {
		if r := s.risk(decided); r != "" {
			found[s.File] = r
		}
	}
	return found, nil
}

func precedentIn(ctx context.Context, checkout Repo, base string, suspects []suspect, secrets *secret.Masker) (precedent, error) {
	p := precedent{idAt: map[string]string{}, ids: map[string]bool{}, values: map[secret.Value]bool{}}
	if base == "" {
		return p, nil
	}
	files, err := checkout.List(ctx, base)
	if err != nil {
		return p, err
	}
	for _, file := range files {
		p.idAt[file.Path], p.ids[file.ID] = file.ID, true
	}
	// A value that the base has is most likely in the same file, so the rest are read only if it is not.
	suspected := setOf(convert(suspects, func(s suspect) string { return s.Path }))
	for _, some := range [][]repo.File{without(files, func(f repo.File) bool { return !suspected[f.Path] }), files} {
		if !slices.ContainsFunc(suspects, func(s suspect) bool { return s.dependsOnValues(p) }) {
			break
		}
		err := checkout.Read(ctx, some, maxForgeSize, func(c repo.Content) { maps.Copy(p.values, setOf(secrets.Find(c.Data))) })
		if err != nil {
			return p, err
		}
	}
	return p, nil
}

// dependsOnValues reports whether finding more secrets in the base could clear the suspect.
func (s suspect) dependsOnValues(base precedent) bool {
	withoutValues := s
	withoutValues.values = nil
	return s.risk(base) != withoutValues.risk(base)
}

// unapprovedRisks returns those of found that no person has allowed in the current step.
func (t Task) unapprovedRisks(found risks) risks {
	open, allowed := maps.Clone(found), setOf(t.meta.Approvals.Allowed)
	maps.DeleteFunc(open, func(file repo.File, _ risk) bool { return allowed[file] })
	return open
}

// among returns the risks of the given changes alone.
func (found risks) among(changes []repo.Change) risks {
	some := risks{}
	for _, change := range changes {
		if r := found[change.File]; r != "" {
			some[change.File] = r
		}
	}
	return some
}

// paths returns the files' paths in order.
func (found risks) paths() []string {
	names := convert(slices.Collect(maps.Keys(found)), func(f repo.File) string { return f.Path })
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// phrases has one for each kind of risk.
func (found risks) phrases() (phrases []string) {
	for _, kind := range slices.Compact(slices.Sorted(maps.Values(found))) {
		ofKind := maps.Clone(found)
		maps.DeleteFunc(ofKind, func(_ repo.File, r risk) bool { return r != kind })
		phrases = append(phrases, fmt.Sprintf("a file that %s (%s)", kind, text.List(ofKind.paths(), 5)))
	}
	return phrases
}

func (found risks) String() string { return strings.Join(found.phrases(), " and ") }

func (found risks) cautions() []string {
	return convert(found.phrases(), func(phrase string) string { return "the work has " + phrase })
}

// warnOfRisks names those of found that still need a person.
func warnOfRisks(c *call, found risks) {
	for _, phrase := range c.task.unapprovedRisks(found).phrases() {
		c.warnf("the step's work has %s; unless that is meant, take it out, or have git ignore it (after git rm --cached, if it is committed), or else advance asks a person", phrase)
	}
}

// warnOfRisksAmong is warnOfRisks for changes that have not been judged yet.
func warnOfRisksAmong(ctx context.Context, c *call, changes []repo.Change) {
	found, _ := c.judge().changes(ctx, c.task.Work.Base, changes) // advance reports files that cannot be read
	warnOfRisks(c, found)
}
