package task

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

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

// isMasked reports whether a file with this risk is safe to show once the environment's secrets are masked.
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
	// template matches the names of files that list settings without their real values.
	template = lazy.Regexp(`(^|[._-])(example|sample|template|tmpl|tpl|dist|defaults?|schema|md|ts|js)([._-]|$)`)
	// privateKey matches a heading only if a key follows it, since code and manuals often mention the heading alone.
	privateKey = lazy.Regexp(`-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----(\s|\\[rn]|[\w-]+: [^\n]*\n)+[A-Za-z0-9+/]{40}` +
		`|(?m)^PuTTY-User-Key-File-\d: |AGE-SECRET-KEY-1[0-9A-Z]{58}`)
)

// A suspect is a version of a file that is risky, unless the step's base already has the same risk.
type suspect struct {
	repo.File
	// ifNew is a risk that applies only if the base has no file at the path. always applies even if it has one.
	ifNew, always risk
	// values holds the secrets of the environment that the file contains.
	values []secret.Value
}

// suspectOf judges a file by its own name and content, without regard to the base.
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

// A precedent is what the step's base already contains. Nobody is asked about any of that again.
type precedent struct {
	// idAt maps each path to the ID of its file, and ids holds those IDs.
	idAt map[string]string
	ids  map[string]bool
	// values holds the secrets that are both in a suspect and in some file of the base.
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
		matches, _ := path.Match(pattern, name) // The patterns are valid.
		return matches
	})
}

// mentionsKey is a quick test that lets nearly every file skip the slow search for a private key.
func mentionsKey(content []byte) bool {
	return bytes.Contains(content, []byte("PRIVATE KEY")) || bytes.Contains(content, []byte("PuTTY-")) ||
		bytes.Contains(content, []byte("AGE-SECRET"))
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

// phrases returns one phrase for each kind of risk.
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

// warnOfRisks warns of the risky files in found that no person has approved.
func warnOfRisks(c *call, found risks) {
	for _, phrase := range c.task.unapprovedRisks(found).phrases() {
		c.warnf("the step's work has %s; unless that is meant, take it out, or have git ignore it (after git rm --cached, "+
			"if it is committed), or else advance asks a person", phrase)
	}
}

// warnOfRisksAmong is warnOfRisks for changes that have not been judged yet.
func warnOfRisksAmong(ctx context.Context, c *call, changes []repo.Change) {
	found, _ := c.judge().changes(ctx, c.task.Work.Base, changes) // Advance reports files that cannot be read.
	warnOfRisks(c, found)
}

// An outgoing judges the commits of a task that are about to leave this machine, so that no unapproved risky file
// reaches a remote.
type outgoing struct {
	riskJudge
	task Task
}

// decided returns the commits whose history is already accepted: those that the task began from or merged, and the last
// one that closed a step.
func (o outgoing) decided() []string {
	t := o.task
	commits := []string{t.Work.Base, t.meta.Sync.Start, t.meta.Sync.Synced}
	if len(t.Closures) > 0 {
		commits = append(commits, t.lastClosure().Commit)
	}
	return without(commits, func(commit string) bool { return commit == "" })
}

// base returns the commit whose files have all been decided on.
func (o outgoing) base() string {
	if t := o.task; t.Status == Completed && len(t.Closures) > 0 {
		return t.lastClosure().Commit
	}
	return o.task.Work.Base
}

func (o outgoing) introduced(ctx context.Context, tips ...string) ([]repo.File, error) {
	decided := o.decided()
	tips = without(tips, func(tip string) bool { return slices.Contains(decided, tip) })
	if len(tips) == 0 {
		return nil, nil
	}
	return o.repo.Introduced(ctx, tips, decided)
}

// risks returns the unapproved risky files in tips, and in every commit that leads to them.
func (o outgoing) risks(ctx context.Context, tips ...string) (risks, error) {
	files, err := o.introduced(ctx, tips...)
	if err != nil {
		return nil, err
	}
	found, err := o.files(ctx, o.base(), files)
	return o.task.unapprovedRisks(found), err
}

// maxFolded is how many commits lastSafe searches. If none of them is safe, it uses the step's base.
const maxFolded = 1000

// lastSafe returns the latest commit, from tip back along first parents, that has none of found in its history.
func (o outgoing) lastSafe(ctx context.Context, tip string, found risks) (string, error) {
	log, err := o.repo.Log(ctx, tip, maxFolded)
	if err != nil {
		return "", err
	}
	// A commit is unsafe if any before it is, so a binary search finds the boundary.
	i, _ := slices.BinarySearchFunc(log, found, func(commit repo.Commit, found risks) int {
		files, failure := o.introduced(ctx, commit.ID)
		err = cmp.Or(err, failure)
		if slices.ContainsFunc(files, func(f repo.File) bool { return found[f] != "" }) {
			return -1
		}
		return 1
	})
	if err != nil || i == len(log) {
		return o.base(), err
	}
	return log[i].ID, nil
}

// clean returns p, or a parcel of the same work without its unapproved risky files if it has any. The result withheld
// lists the risky files that are still in the work, and not those that were only in its history.
func (o outgoing) clean(ctx context.Context, p repo.PackedWork) (_ repo.PackedWork, withheld risks, err error) {
	found, err := o.risks(ctx, p.Tips()...)
	if err != nil || len(found) == 0 {
		return p, nil, err
	}
	withheld = risks{}
	work, err := o.fold(ctx, cmp.Or(p.Uncommitted, p.Commit), found, withheld)
	if err != nil {
		return p, nil, err
	}
	if work.ID != "" {
		p.Commit, p.Uncommitted, p.Fingerprint = work.Parent, work.ID, work.Tree
	}
	p.Worktrees = maps.Clone(p.Worktrees)
	for branch, tip := range p.Worktrees {
		work, err := o.fold(ctx, tip, found, withheld)
		if err != nil {
			return p, nil, err
		}
		p.Worktrees[branch] = cmp.Or(work.ID, tip)
	}
	p.Withheld = slices.SortedFunc(maps.Keys(withheld), func(a, b repo.File) int { return cmp.Compare(a.Path+a.ID, b.Path+b.ID) })
	return p, withheld, nil
}

// fold squashes the unsafe commits that lead to tip into one commit on top of the last safe one. It leaves out the
// files in found, and adds those to withheld. If tip is already safe, it returns the zero Commit.
func (o outgoing) fold(ctx context.Context, tip string, found, withheld risks) (repo.Commit, error) {
	onto, err := o.lastSafe(ctx, tip, found)
	if err != nil || onto == tip {
		return repo.Commit{}, err
	}
	// If the parent were older than the last sync, all that the sync brought would look like the step's work.
	if synced := o.task.meta.Sync.Synced; synced != "" {
		tipHasIt, tipErr := o.repo.Contains(ctx, tip, synced)
		ontoHasIt, ontoErr := o.repo.Contains(ctx, onto, synced)
		if err := errors.Join(tipErr, ontoErr); err != nil {
			return repo.Commit{}, err
		}
		if tipHasIt && !ontoHasIt {
			onto = o.task.meta.Sync.Reference
		}
	}
	changes, err := o.repo.Diff(ctx, onto, tip)
	if err != nil {
		return repo.Commit{}, err
	}
	present := found.among(changes)
	maps.Copy(withheld, present)
	return o.repo.Squash(ctx, tip, onto, present.paths())
}

// pushIfSafe pushes branches unless their commits hold an unapproved risky file. It holds the lock, so that no other
// call can move a branch between the check and the push.
func (c *call) pushIfSafe(ctx context.Context, branches []string) error {
	if !c.locked {
		unlock, err := c.repo.Lock(ctx)
		if err != nil {
			return err
		}
		defer unlock()
	}
	var tips []string
	for _, branch := range branches {
		tip, err := c.repo.Tip(ctx, branch)
		if err != nil {
			return err
		}
		if tip != "" { // The push reports a missing branch.
			tips = append(tips, tip)
		}
	}
	found, err := outgoing{c.judge(), c.task}.risks(ctx, tips...)
	if err != nil {
		return err
	}
	if len(found) > 0 {
		return Errorf(ErrBlocked, "its commits hold %s, which no person has approved; "+
			"take that out, or have advance ask a person, and the branch is pushed when the step closes", found)
	}
	return c.opts.Remote.Push(ctx, c.id, c.repo.Dir(), branches)
}

// closingParent looks for unapproved risky files in the step's checkpoints. If there are any, it returns them, and the
// parent that the step's commit needs in order to drop them from the branch's history. Otherwise parent is empty.
func (c *call) closingParent(ctx context.Context, head repo.Head) (parent string, dropped risks, err error) {
	if c.task.isBranchTask() || head.Commit == c.task.Work.Base { // A branch task's commit replaces its checkpoints anyway.
		return "", nil, nil
	}
	if _, err := c.repo.Log(ctx, c.task.Work.Base, 1); errors.Is(err, ErrNotFound) {
		// The base is lost and a person is waiving the step, so the step's own commits cannot be identified.
		return "", nil, nil
	}
	o := outgoing{c.judge(), c.task}
	dropped, err = o.risks(ctx, head.Commit)
	if err != nil || len(dropped) == 0 {
		return "", nil, err
	}
	parent, err = o.lastSafe(ctx, head.Commit, dropped)
	return parent, dropped, err
}

// requireRisksDecided asks a person about any unapproved risky file, and refuses to close the step. A waiver overrides
// every blocker, so without this it could commit a risky file that the person has not seen or has rejected.
func (c *call) requireRisksDecided(ctx context.Context, seen observation) error {
	open := c.task.unapprovedRisks(seen.risks)
	if len(open) == 0 {
		return nil
	}
	err := c.update(ctx, func(t Task, now time.Time) (Task, []Event, error) {
		t, events := t.askProtect(seen, now)
		return t, events, nil
	})
	request := c.task.request(RequestProtect)
	if err != nil || request == nil { // Without a request, the files have just been approved.
		return err
	}
	return blockedBy("step "+c.task.StepID+" cannot close", forRequest(RequestProtect,
		blocker(BlockGate, ActionApprove, "the work has %s; take that out or approve %s, and try again", open, request.ID)))
}

// checkpointContent returns the content of a checkpoint on top of head. That is the checkout without by-products, and
// with each unapproved risky file as head has it. leftOut lists those risky files.
func (c *call) checkpointContent(ctx context.Context, head repo.Head) (content repo.Snapshot, leftOut risks, err error) {
	content, err = c.repo.Snapshot(ctx, c.task.byProductFiles())
	if err != nil || content.Tree == head.Tree {
		return content, nil, err
	}
	changes, err := c.repo.Diff(ctx, head.Commit, content.Tree)
	if err != nil {
		return content, nil, err
	}
	found, err := c.judge().changes(ctx, c.task.Work.Base, changes)
	leftOut = c.task.unapprovedRisks(found)
	if err != nil || len(leftOut) == 0 {
		return content, nil, err
	}
	rest, err := c.repo.Squash(ctx, content.Tree, head.Commit, leftOut.paths())
	content.Tree = rest.Tree
	return content, leftOut, err
}

// initRepo creates a task's own repository. Risky files that are already in the directory stay out of its first commit.
func (c *call) initRepo(ctx context.Context) error {
	return c.repo.Init(ctx, func(files []repo.File) ([]string, error) {
		found, err := riskJudge{c.repo, c.workspace}.files(ctx, "", files)
		if len(found) > 0 {
			c.warnf("the first commit leaves out %s; if that is meant to be committed, advance asks a person", found)
		}
		return found.paths(), err
	})
}

// admitExisting checks a task's own repository as the task begins or is reopened. For a new task it notes the ignored
// files, which belong to the user. For a completed task it refuses risky files in commits made since the completion,
// because those commits become the base, and nobody is asked about the base.
func (c *call) admitExisting(ctx context.Context) error {
	if c.task.Status != Completed {
		return c.repo.NoteIgnored(ctx)
	}
	head, err := c.repo.Head(ctx)
	if err != nil || len(c.task.Closures) == 0 {
		return err
	}
	o := outgoing{c.judge(), c.task}
	if descends, err := c.repo.Contains(ctx, head.Commit, o.base()); err != nil || !descends {
		return err // The repository was created again, and initRepo has checked its first commit.
	}
	found, err := o.risks(ctx, head.Commit)
	if err != nil || len(found) == 0 {
		return err
	}
	return Errorf(ErrConflict, "commits made since task %s was completed hold %s; "+
		"run git reset %.12s in %s, which keeps the files, and reopen it again", c.id, found, o.base(), c.repo.Dir())
}

// maskedPatch writes a diff in which each value of a secret environment variable is replaced by the variable's name.
func maskedPatch(ctx context.Context, c *call, from, to string, w io.Writer) error {
	masked := secret.FromEnv(c.workspace.Environ()).Writer(w)
	err := c.history().Patch(ctx, from, to, c.task.byProductFiles(), masked)
	return errors.Join(err, masked.Close())
}
