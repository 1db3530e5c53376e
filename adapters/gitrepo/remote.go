package gitrepo

import (
	"cmp"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/parcel"
)

// RemoteOptions holds a [Remote]'s optional settings.
type RemoteOptions struct {
	// Logger is told of each git command. Nil is silent.
	Logger *zap.Logger
}

// A Remote is a [task.Remote] and a [task.Carrier] that pushes each task to a repository of its own, and makes that
// the task's origin if it has none.
type Remote struct {
	carrier
	remotes *parcel.TaskRemotes
}

// carrier gives Remote the methods of [task.Carrier] without an exported field.
type carrier = parcel.Carrier

// NewRemote returns a Remote for repositories that already exist, or that the server creates on a push. In url, {id}
// stands for the task's id. If url is a path whose directory exists, each repository is made when its task is first
// published. opts may be nil.
func NewRemote(url string, opts *RemoteOptions) (*Remote, error) {
	remotes, err := parcel.AtURL(url, git.Find(cmp.Or(opts, &RemoteOptions{}).Logger))
	if err != nil {
		return nil, err
	}
	return &Remote{remotes.Carrier(), remotes}, nil
}

// NewGitHubRemote returns a Remote that creates the private repository owner/<id> with the gh program, and pushes to
// it over SSH or HTTPS, as gh does. If that name is taken by a repository that is not private, it pushes nothing. opts
// may be nil.
func NewGitHubRemote(owner string, opts *RemoteOptions) (*Remote, error) {
	remotes, err := parcel.OnGitHub(owner, git.Find(cmp.Or(opts, &RemoteOptions{}).Logger))
	if err != nil {
		return nil, err
	}
	return &Remote{remotes.Carrier(), remotes}, nil
}
