package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/longhaul/longhaul/internal/pure/merge"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/check"
	"github.com/longhaul/longhaul/task/doubt"
	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/repo"
)

// A Landing says how far a completed branch task is on the way to its base.
type Landing struct {
	// At is when the task was seen to have landed, and zero until then.
	At time.Time `json:"at,omitzero"`
	// Commit is the merge that put it on the base. It is empty if someone else made that.
	Commit string `json:"commit,omitempty"`
	// Signer names who signed the content that landed or was proposed, if there are signers.
	Signer string `json:"signer,omitempty"`
	// PullRequest is the URL of the one that was opened, and Declined is set if it was closed without a merge.
	PullRequest string `json:"pull_request,omitempty"`
	Declined    bool   `json:"closed,omitempty"`
	// Seen is the commit of the base in which the work was found when the task landed.
	Seen string `json:"seen,omitempty"`
	// Lost is set if the base does not have the work, although the task landed or its pull request was merged. At is
	// then zero. Waived is set once a person has accepted that loss.
	Lost   bool `json:"lost,omitempty"`
	Waived bool `json:"waived,omitempty"`
}

// Done reports whether the task has landed.
func (l Landing) Done() bool { return !l.At.IsZero() }

func (t Task) awaitsLanding() bool {
	return t.isBranchTask() && t.Status == Completed && !t.Landing.Done()
}

// lastClosure returns the latest closure, or the zero Closure if no step has closed.
func (t Task) lastClosure() Closure {
	if n := len(t.Closures); n > 0 {
		return t.Closures[n-1]
	}
	return Closure{}
}

func (t Task) checkLandable() error {
	switch t.Status {
	case Completed:
		return nil
	case Cancelled:
		return t.checkUnfinished()
	default:
		return Errorf(ErrBlocked, "task %s is at step %s, and only a completed task can land", t.ID, t.StepID).then(ActionStatus)
	}
}

func (t Task) landingNeed() Need {
	switch l := t.Landing; {
	case l.Declined:
		message := "its pull request " + l.PullRequest + " was closed without a merge; reopen that or the task, or cancel the task"
		return Need{Kind: NeedStuck, Since: t.UpdatedAt, Message: message}
	case l.PullRequest != "":
		return Need{Kind: NeedLand, Since: t.lastClosure().At, Message: "its pull request " + l.PullRequest + " is open"}
	}
	return Need{Kind: NeedLand, Since: t.lastClosure().At, Message: "it is completed, and can land on " + t.BaseBranch}
}

// landed returns the transition that records a landing. The landing has already happened in git, so it refuses nothing,
// not even a task that was cancelled meanwhile.
func landed(commit, tip string, by Actor) transition {
	return func(t Task, now time.Time) (Task, []Event, error) {
		t.Status, t.meta.Delivered = Completed, len(t.Closures)
		t.Landing = Landing{At: now, Commit: commit, Seen: tip, Signer: t.Landing.Signer, PullRequest: t.Landing.PullRequest}
		return t, []Event{t.event(now, Event{Kind: EventLand, Commit: commit, Actor: by, Reason: t.Landing.PullRequest})}, nil
	}
}

// signedBy makes a transition also record who signed the delivered work.
func signedBy(signer string, next transition) transition {
	return func(t Task, now time.Time) (Task, []Event, error) {
		t.Landing.Signer = signer
		return next(t, now)
	}
}

// landingMessage returns the message of the merge commit that lands the task. The checks passed on tree with the given
// results.
func (t Task) landingMessage(tree string, results []check.Result, sandboxed bool) string {
	checks, last := t.checks(), t.lastClosure()
	c := Closure{PhaseID: last.PhaseID, StepID: last.StepID, Visit: t.meta.Visit, Fingerprint: tree, Outcome: Unchecked}
	if checks.Required() {
		c.Outcome, c.Checks = Proven, checks.Digest()
	}
	var held []doubt.Doubt
	for _, closure := range t.Closures[t.meta.Delivered:] {
		held = append(held, without(closure.Held, func(d doubt.Doubt) bool { return strings.Contains(describeDoubts(held), d.Message) })...)
	}
	c.Doubts = describeDoubts(slices.Concat(held, check.Proof{Results: results}.Doubts()))
	r := c.record(t.ID)
	r.Partial, r.Kind, r.Checks, r.Sandboxed = false, evidence.Landing, recordOfChecks(checks), sandboxed && checks.Required()
	r.Request, r.Assessment, r.Held = t.Request(), last.Assessment, held
	// Linters of commit messages ignore a subject that starts with "Merge".
	return withTrailers(text.Brief(fmt.Sprintf("Merge %s into %s: %s", t.Branch, t.BaseBranch, t.Name), 200), r.Trailers())
}

// A LandRequest asks to put a completed branch task on its base.
type LandRequest struct {
	TaskID string
	// PullRequest pushes the task's branch and opens or updates a pull request
	// instead. That needs [Options.Forge].
	PullRequest bool
	// Actor, if set, goes into the log.
	Actor
	// Progress, if set, is called before each command.
	Progress func(Progress)
}

// landingRounds is how many times a landing is tried while the base keeps moving.
const landingRounds = 10

// Land puts a completed branch task on its base. It merges the base into the task, and runs the checks of the last
// step, the task and the policy on the result, in a [repo.CleanTree]. It then moves the base to a merge commit with
// exactly that tree. If the base has moved meanwhile, it starts again. [Task.Landing] has the outcome. This call is for
// the host: never expose it to a model.
//
// Landings on one base run one at a time. A checkout of the base is fast-forwarded, unless that would overwrite
// something there or a task works in it. After a conflict ([ErrConflict]) or a failed check ([ErrBlocked]), the base is
// untouched and the task is active again, with a new step to fix the problem. The same happens if the base or the pool
// has signers and none of them has signed the commits.
//
// Land is safe to repeat. Call it again to learn what became of a pull request, or to land a task whose work the base
// has lost.
func (s *Service) Land(ctx context.Context, req LandRequest) (Result, error) {
	return s.withBaseLock(ctx, req.TaskID, Task.checkLandable, func(b branchCall) error {
		if err := b.noticeLanding(ctx); err != nil || b.task.Landing.Done() {
			return err
		}
		if err := b.readyToLandAgain(ctx); err != nil {
			return err
		}
		if req.PullRequest {
			return b.reopenIfFixable(ctx, b.propose(ctx, req.Progress))
		}
		return (&landing{baseMerge: baseMerge{branchCall: b}, req: req}).run(ctx)
	})
}

// NoticeLanding records it if someone else has merged a completed branch task, or
// decided its pull request. It lands nothing, and leaves any other task alone.
func (co Coordinator) NoticeLanding(ctx context.Context, taskID string) (Result, error) {
	res, err := co.tasks.Get(ctx, taskID)
	if err != nil || !res.Task.awaitsLanding() || res.Away {
		return res, err
	}
	return co.tasks.withBaseLock(ctx, taskID, func(Task) error { return nil }, func(b branchCall) error { return b.noticeLanding(ctx) })
}

// withBaseLock runs fn while it holds the lock of a branch task's base and then the task's own lock. It calls check
// before and after locking, and stops if that returns an error.
func (s *Service) withBaseLock(ctx context.Context, id string, check func(Task) error, fn func(branchCall) error) (Result, error) {
	return s.asPerson().withRecoveredTask(ctx, id, func(c *call) error {
		b, err := c.onBranch()
		if err := cmp.Or(err, check(c.task), c.owner.requireFiles()); err != nil {
			return err
		}
		unlock, err := b.branch.LockBase(ctx)
		if err != nil {
			return err
		}
		defer unlock()
		return c.withLock(ctx, func() error {
			if err := check(c.task); err != nil {
				return err
			}
			return fn(b)
		})
	})
}

// findLanding asks git and the forge what has become of a completed task, and returns the transition that records the
// answer. It does not rely on the task's record, so a crash cannot make a task land twice, and a merge by someone else
// counts.
func (b branchCall) findLanding(ctx context.Context) (transition, error) {
	if b.task.hasLandedBefore() || !b.task.awaitsLanding() {
		return b.recheckLanding(ctx, true), nil
	}
	tip, err := b.branch.BaseTip(ctx, true)
	if err != nil {
		return nil, err
	}
	if contained, err := b.history().Contains(ctx, tip, b.task.lastClosure().Commit); err != nil || contained {
		return landed(b.landingCommit(ctx, tip), tip, Actor{}), err
	}
	url := b.task.Landing.PullRequest
	if url == "" || b.opts.Forge == nil {
		return unchanged, nil
	}
	state, err := b.opts.Forge.State(ctx, b.place.workdir(), url)
	if err == nil && state == repo.PullRequestMerged { // It may have been merged at an earlier head, or into another branch.
		return b.findWork(ctx, true)
	}
	return withPullRequest(url, state), err
}

func (b branchCall) noticeLanding(ctx context.Context) error {
	next, err := b.findLanding(ctx)
	if err != nil {
		return err
	}
	return b.update(ctx, next)
}

// readyToLandAgain prepares a task whose work the base has lost. It resets the worktree from the merge that once landed
// to the commit of the last step.
func (b branchCall) readyToLandAgain(ctx context.Context) error {
	t := b.task
	if !t.Landing.Lost {
		return nil
	}
	tip, err := b.branch.BaseTip(ctx, false)
	if err != nil {
		return err
	}
	if _, err := b.history().Log(ctx, t.lastClosure().Commit, 1); errors.Is(err, ErrNotFound) {
		return Errorf(ErrNotFound, "git has collected the commits of task %s, so it cannot land again; "+
			"fetch them from a clone that has them, or cancel the task", t.ID)
	}
	switch reverted, err := b.history().Contains(ctx, tip, t.lastClosure().Commit); {
	case err != nil:
		return err
	case reverted:
		return Errorf(ErrConflict, "task %s has landed on %s and was reverted there, so merging it again would change nothing; "+
			"revert that revert to bring the work back",
			t.ID, t.BaseBranch)
	case !b.repo.Exists():
		return nil
	}
	seen, err := b.previewUncommitted(ctx)
	// The landing itself refuses a worktree that has other work.
	if err != nil || seen.head.Commit != t.Landing.Commit || len(seen.changes) > 0 {
		return err
	}
	return b.branch.Restart(ctx, t.Branch, t.lastClosure().Commit, t.byProductFiles())
}

// landingCommit looks among the base's latest commits for the one that landed the task.
func (b branchCall) landingCommit(ctx context.Context, tip string) string {
	recent, _ := b.history().Log(ctx, tip, 200) // The task has landed whether or not the commit is found.
	for _, c := range recent {
		if slices.ContainsFunc(evidence.Parse(c.Message), func(r evidence.Record) bool {
			return r.Kind == evidence.Landing && r.Task == b.id && r.Visit == b.task.meta.Visit
		}) {
			return c.ID
		}
	}
	return ""
}

// A landing is the [merge.Direction] from a task into its base.
type landing struct {
	baseMerge
	req LandRequest
	// tree is the content that the checks passed on, and results are their results.
	tree    string
	results []check.Result
}

// A landingFailure is a problem in the merged work that keeps it from landing, and that a new step can fix.
type landingFailure struct {
	summary, output string
	// conflicts is set if the problem is a merge that has conflicts.
	conflicts bool
	// inCleanTree is set if the problem is a command that failed there.
	inCleanTree bool
	// forPerson is set if only a person's decision is missing, so that the step needs no work.
	forPerson bool
	// unsigned is set if the problem is a missing signature.
	unsigned *unsignedWork
}

// unsignedWork describes the work that a signer must approve before the task can land.
type unsignedWork struct {
	// policy is the policy of the base, and changes holds all that the task changes.
	policy  *Policy
	changes []repo.Change
}

func (f *landingFailure) Error() string { return f.summary }

func (l *landing) run(ctx context.Context) error {
	err := l.checkUntouched(ctx)
	if err == nil {
		err = merge.Run(ctx, l, landingRounds)
	}
	return l.reopenIfFixable(ctx, err)
}

// reopenIfFixable gives the task a new step if err is a conflict or a [landingFailure], and returns an error that says
// so. Any other error leaves the task as it is.
func (b branchCall) reopenIfFixable(ctx context.Context, err error) error {
	code, found := ErrBlocked, &landingFailure{}
	switch conflict, isConflict := errors.AsType[*merge.ConflictError](err); {
	case isConflict:
		code, found.summary = ErrConflict, "it conflicts with "+b.task.BaseBranch+" in "+text.List(conflict.Files, 20)
		found.conflicts = true
	case errors.Is(err, merge.ErrUnsettled):
		return Errorf(ErrConflict, "%s moved during each of %d tries to land; try again", b.task.BaseBranch, landingRounds)
	case !errors.As(err, &found):
		return err
	}
	ignoreRules, err := b.repo.IgnoreRules(ctx)
	if err == nil {
		err = b.update(ctx, func(t Task, now time.Time) (Task, []Event, error) { return t.reopenToFix(*found, ignoreRules, now) })
	}
	if err != nil {
		return fmt.Errorf("task %s has not landed, because %s; and it could not be given a step to mend that: %w", b.id, found.summary, err)
	}
	refused := Errorf(code, "task %s has not landed, because %s. %s is untouched, and the task has a new step, %s, to mend that in %s",
		b.id, found, b.task.BaseBranch, b.task.StepID, b.repo.Dir())
	if found.output != "" {
		refused.Message += ". The command said:\n" + found.output + "\n"
	}
	return refused.then(ActionStatus)
}

// observe compares the worktree with the clean merge of the task and the base. It also returns the task as it would be
// with a step to fix the merge, since that step's rules apply to the comparison.
func (l *landing) observe(ctx context.Context) (Task, observation, error) {
	next, _, err := l.task.reopenToFix(landingFailure{}, "", l.now())
	if err != nil {
		return next, observation{}, err
	}
	seen, err := observeWith(ctx, l.repo, next, false, snapshotAndDiff)
	return next, seen, err
}

// checkUntouched refuses work that was done after the task completed, since no step has proven it.
func (l *landing) checkUntouched(ctx context.Context) error {
	if err := l.refresh(ctx); err != nil || len(l.task.meta.Sync.Unresolved) > 0 {
		return err
	}
	_, seen, err := l.observe(ctx)
	if err != nil || len(seen.changes) == 0 {
		return err
	}
	return Errorf(ErrConflict, "%s changed in %s after task %s was completed, so nothing has landed; "+
		"undo that, or reopen the task to have it proven",
		text.List(paths(seen.changes), 5), l.repo.Dir(), l.id)
}

// Upstream returns the tip of the base to merge, or "" if the task turns out to have landed already.
func (l *landing) Upstream(ctx context.Context) (string, error) {
	if err := l.noticeLanding(ctx); err != nil || l.task.Landing.Done() {
		return "", err
	}
	tip, err := l.branch.BaseTip(ctx, false)
	if err != nil {
		return "", err
	}
	if _, err := policyAt(ctx, l.repo, tip); err != nil {
		return "", fmt.Errorf("nothing lands on %s while its policy cannot be read: %w", l.task.BaseBranch, err)
	}
	if refused := l.checkOnlyOurs(ctx, tip); refused != nil {
		if picked, err := l.hasWork(ctx, tip); err != nil || !picked {
			return "", refused
		}
		return "", l.update(ctx, withWorkAt(tip, l.task))
	}
	return tip, l.withVacantCheckout(ctx, func() error { return nil })
}

// checkOnlyOurs refuses a landing that would bring back commits which the task took from the base, and which the base
// has dropped since. A commit that the base still has in another form, as after git pull --rebase, is no problem.
func (l *landing) checkOnlyOurs(ctx context.Context, tip string) error {
	history, err := l.branch.History()
	if err != nil {
		return err
	}
	for _, taken := range l.task.meta.Taken {
		rewritten, err := history.Commits(ctx, tip, taken)
		if err != nil {
			return err
		}
		for _, commit := range rewritten {
			found := repo.WorkAbsent
			if len(commit.Parents) > 0 {
				found, err = l.branch.FindWork(ctx, tip, commit.Parents[0], commit.ID)
			}
			if err != nil {
				return err
			}
			if found != repo.WorkPresent {
				return Errorf(ErrConflict, "%s has been rewritten and no longer has %.12s, which task %s builds on, "+
					"so landing would bring that back; merge it into %[1]s if it belongs there, "+
					"or else cherry-pick the task's own commits, which status lists, and land again",
					l.task.BaseBranch, commit.ID, l.id)
			}
		}
	}
	return nil
}

// Check runs the checks on the merged work.
func (l *landing) Check(ctx context.Context) (changed bool, err error) {
	next, seen, err := l.observe(ctx)
	switch protected, pushed := next.unapproved(seen), l.task.meta.Sync.Pushed; {
	case err != nil:
		return false, err
	case len(seen.changes) > 0:
		return false, &landingFailure{summary: fmt.Sprintf("%s is not as the merge with %s left it, and no step has proven that",
			text.List(paths(seen.changes), 5), l.task.BaseBranch)}
	case len(protected) > 0:
		return false, &landingFailure{summary: fmt.Sprintf("it changes %s, which is protected now, so a person must allow that",
			text.List(paths(protected), 5))}
	case len(pushed) > 0:
		return false, &landingFailure{summary: doubt.PushedToBase(pushed, l.task.BaseBranch).Message, forPerson: true}
	}
	l.tree = seen.Tree
	l.results, err = l.proveClean(ctx, l.tree, "the merge with "+l.task.BaseBranch, l.req.Progress)
	return false, err
}

// proveClean runs the task's setup and checks on content in a clean tree. If they do not pass, the error is a
// [landingFailure], in which what describes the content.
func (b branchCall) proveClean(ctx context.Context, content, what string, progress func(Progress)) (results []check.Result, err error) {
	checks := b.task.checks()
	if !checks.Required() { // As in a step, commands that need not pass are no reason to refuse.
		return nil, nil
	}
	clean, err := b.inCleanTree(ctx, progress)
	if err != nil {
		return nil, err
	}
	defer clean.tree.Release()
	var changed []string
	var changedErr error
	clean.between = func() {
		files, err := clean.tree.Changed(ctx)
		changed, changedErr = append(changed, files...), cmp.Or(changedErr, err)
	}
	failure, err := clean.setUp(ctx, content)
	if err == nil && failure == nil {
		results, err = clean.here(ctx, checks.Commands())
		failure = check.FirstObjection(results)
		clean.between()
	}
	switch err := cmp.Or(err, changedErr); {
	case err != nil:
		return nil, err
	case failure != nil:
		return nil, &landingFailure{
			summary: fmt.Sprintf("%s on %s%s", failure, what, describeUncommitted(b.uncommittedFiles(ctx))),
			output:  text.Tail(strings.TrimSpace(failure.Stdout+failure.Stderr), storedOutput), inCleanTree: true,
		}
	case len(changed) > 0:
		changed = slices.Compact(slices.Sorted(slices.Values(changed)))
		return nil, &landingFailure{summary: text.List(changed, 5) + " changed while its checks ran on " + what}
	}
	return results, nil
}

// Deliver makes the merge commit and moves the base to it. It sets moved if the base is no longer at tip.
func (l *landing) Deliver(ctx context.Context, tip string) (moved bool, err error) {
	commit, err := l.repo.CreateCommit(ctx, repo.Draft{
		Parent: tip, Merged: l.task.lastClosure().Commit, Tree: l.tree,
		Message: l.task.landingMessage(l.tree, l.results, l.sandboxed()), SkipHooks: true,
	})
	if err != nil {
		return false, err
	}
	signer, err := l.auditSignatures(ctx, tip, commit.ID, true)
	if err != nil {
		return false, err
	}
	err = l.withVacantCheckout(ctx, func() (err error) {
		if err := l.load(ctx); err != nil {
			return err
		}
		if err := cmp.Or(l.task.checkLandable(), l.owner.requireFiles()); err != nil {
			return err
		}
		moved, err = l.branch.MoveBase(ctx, commit)
		return err
	})
	if err != nil || moved {
		return moved, err
	}
	ctx = context.WithoutCancel(ctx)
	if head, err := l.repo.Head(ctx); err == nil && head.Tree == commit.Tree {
		// This only tidies the branch, which would otherwise end in a checkpoint.
		_ = l.repo.SetBranch(ctx, l.task.Branch, head.Commit, commit.ID)
	}
	if err := l.update(ctx, signedBy(signer, landed(commit.ID, commit.ID, l.req.Actor))); err != nil {
		return false, fmt.Errorf("task %s has landed as %.12s, but that is not on record; land it again to record it: %w",
			l.id, commit.ID, err)
	}
	return false, nil
}

// withVacantCheckout runs fn while it holds the lock of the base's checkout, if there is one. It refuses if a task
// works in place there.
func (l *landing) withVacantCheckout(ctx context.Context, fn func() error) error {
	dir, err := l.branch.BaseCheckout(ctx)
	if err != nil {
		return err
	}
	if dir == "" {
		return fn()
	}
	unlock, err := l.workspace.InPlace(dir).Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	other, err := taskWorkingIn(ctx, l.call, dir)
	if err != nil {
		return err
	}
	if other != "" {
		return Errorf(ErrConflict, "task %s works in %s, which has %s checked out, so nothing has landed; finish or cancel that task first",
			other, dir, l.task.BaseBranch)
	}
	return fn()
}
