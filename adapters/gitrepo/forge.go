package gitrepo

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

// GitHub is a [task.Forge] that uses the gh program, which must be logged in. The zero GitHub is ready to use.
type GitHub struct {
	// Logger is told of each command. Nil is silent.
	Logger *zap.Logger
}

func (g GitHub) run(ctx context.Context, dir string, args ...string) (string, error) {
	gh, err := git.FindGH(cmp.Or(g.Logger, zap.NewNop()), dir)
	if err != nil {
		return "", task.Errorf(task.ErrUnsupported, "pull requests need the gh program; install it and run gh auth login")
	}
	ctx, cancel := context.WithTimeout(ctx, git.TransferTimeout)
	defer cancel()
	out, err := gh.Run(ctx, append([]string{"pr"}, args...)...)
	if err != nil {
		return "", task.Errorf(task.ErrFailed, "GitHub is %w to gh pr %s: %s",
			task.ErrUnavailable, args[0], strings.TrimPrefix(err.Error(), "git pr: "))
	}
	return out, nil
}

type pullRequest struct {
	URL   string `json:"url"`
	State string `json:"state"`
}

// view finds a pull request by its URL or its branch.
func (g GitHub) view(ctx context.Context, dir, name string) (pr pullRequest, err error) {
	out, err := g.run(ctx, dir, "view", name, "--json", "url,state")
	if err == nil && json.Unmarshal([]byte(out), &pr) != nil {
		err = task.Errorf(task.ErrFailed, "gh pr view answered %q, which is not JSON; update gh", text.Brief(out, 200))
	}
	return pr, err
}

// Propose implements [task.Forge].
func (g GitHub) Propose(ctx context.Context, dir string, pr repo.PullRequest) (string, error) {
	// gh fails if the branch has no pull request. If it failed for another reason, creating one reports that.
	if found, err := g.view(ctx, dir, pr.Branch); err == nil && found.State == "OPEN" {
		_, err := g.run(ctx, dir, "edit", found.URL, "--title", pr.Title, "--body", pr.Body)
		return found.URL, err
	}
	out, err := g.run(ctx, dir, "create", "--head", pr.Branch, "--base", pr.Base, "--title", pr.Title, "--body", pr.Body)
	url := strings.TrimSpace(out[strings.LastIndexByte(strings.TrimSpace(out), '\n')+1:])
	if err == nil && !strings.Contains(url, "://") {
		err = task.Errorf(task.ErrFailed, "gh pr create answered %q, which is no URL; look whether it opened one, and try again",
			text.Brief(out, 200))
	}
	return url, err
}

// State implements [task.Forge].
func (g GitHub) State(ctx context.Context, dir, url string) (repo.PullRequestState, error) {
	if strings.HasPrefix(url, "-") {
		return "", task.Errorf(task.ErrInvalid, "%q is not the URL of a pull request", text.Head(url, 80))
	}
	pr, err := g.view(ctx, dir, url)
	return repo.PullRequestState(strings.ToLower(pr.State)), err
}
