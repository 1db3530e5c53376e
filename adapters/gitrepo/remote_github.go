package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

const gitHubURL = "https://github.com"

// ghUsesHTTPS is false if gh cannot say, since SSH needs no gh to fetch.
func (r *Remote) ghUsesHTTPS() bool {
	gh, err := findGH(r.git.log, "")
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	protocol, _ := gh.run(ctx, "config", "get", "git_protocol", "--host", "github.com")
	return text.Line(protocol) == "https"
}

// ensureOnGitHub creates the task's repository, if that is this remote's job.
func (r *Remote) ensureOnGitHub(ctx context.Context, taskID, dir string) error {
	if r.owner == "" {
		return nil
	}
	c, err := r.repo(taskID, dir).cli()
	if err != nil {
		return err
	}
	// We remember the repository apart from origin, which SagTask set without checking.
	url := r.urlOf(taskID)
	if made, _ := c.git.run(ctx, "config", "--local", "longhaul.github"); made == url {
		return nil
	}
	if err := r.createOnGitHub(ctx, dir, r.owner+"/"+taskID); err != nil {
		return err
	}
	_, err = c.changingRefs("config").run(ctx, "config", "--local", "longhaul.github", url)
	return err
}

func (r *Remote) createOnGitHub(ctx context.Context, dir, name string) error {
	gh, err := findGH(r.git.log, dir)
	if err != nil {
		return task.Errorf(task.ErrUnsupported, "creating %s on GitHub needs the gh program; install it and run gh auth login", name)
	}
	out, createErr := gh.supervise(ctx, transferTimeout, "repo", "create", name, "--private")
	if createErr == nil {
		return nil
	}
	switch private, err := gh.supervise(ctx, transferTimeout, "repo", "view", name, "--json", "isPrivate", "--jq", ".isPrivate"); {
	case err != nil:
		return fmt.Errorf("gh repo create %s: %s (%w)", name, text.Line(out), createErr)
	case private != "true":
		return errors.New(name + " exists on GitHub and is not private; make it private, or give the task another id")
	}
	return nil
}
