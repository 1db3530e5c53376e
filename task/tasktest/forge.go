package tasktest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/longhaul/longhaul/internal/pure/expect"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

// A Forge is a [task.Forge] in memory. The zero Forge is empty and ready to use.
type Forge struct {
	mu       sync.Mutex
	requests []repo.PullRequest
	// decided holds the state of those that are not open, by URL.
	decided map[string]repo.PullRequestState
}

func pullRequestURL(i int) string { return fmt.Sprint("https://forge.example/pull/", i+1) }

// Propose implements [task.Forge].
func (f *Forge) Propose(_ context.Context, _ string, pr repo.PullRequest) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, other := range f.requests {
		if other.Branch == pr.Branch && f.state(pullRequestURL(i)) == repo.PullRequestOpen {
			f.requests[i] = pr
			return pullRequestURL(i), nil
		}
	}
	f.requests = append(f.requests, pr)
	return pullRequestURL(len(f.requests) - 1), nil
}

// State implements [task.Forge].
func (f *Forge) State(_ context.Context, _, url string) (repo.PullRequestState, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.state(url), nil
}

func (f *Forge) state(url string) repo.PullRequestState {
	return cmp.Or(f.decided[url], repo.PullRequestOpen)
}

// SetState merges, closes or reopens a pull request. It moves no branch.
func (f *Forge) SetState(url string, state repo.PullRequestState) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.decided == nil {
		f.decided = map[string]repo.PullRequestState{}
	}
	f.decided[url] = state
}

// PullRequests returns the pull requests as they were last proposed, oldest first.
func (f *Forge) PullRequests() []repo.PullRequest {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.requests)
}

// TestForge checks the contract of [task.Forge] for the project in dir, whose remote has the branches main and
// topic. setState changes the state of a pull request, as a person would on the forge.
func TestForge(t *testing.T, forge task.Forge, dir string, setState func(url string, state repo.PullRequestState)) {
	propose := func() string {
		t.Helper()
		url, err := forge.Propose(t.Context(), dir, repo.PullRequest{
			Branch: "topic", Base: "main", Title: "--title $(x)", Body: "- a\n\n`b`\n",
		})
		expect.NoError(t, err)
		return url
	}
	first := propose()
	expect.Equal(t, propose(), first, "the URL after proposing again")
	for _, want := range []repo.PullRequestState{repo.PullRequestOpen, repo.PullRequestClosed, repo.PullRequestMerged} {
		setState(first, want)
		got, err := forge.State(t.Context(), dir, first)
		expect.NoError(t, err)
		expect.Equal(t, got, want, "the state")
	}
	expect.Equal(t, propose() == first, false, "whether one that is decided was used again")
}
