package repo

// A Trash is the ignored work of a work tree that was removed. That is whatever no commit holds and no setup command,
// check, git hook or .worktreeinclude created: an ignored file that someone wrote or edited, or a nested .git.
// Longhaul never deletes it.
type Trash struct {
	// From is the root that the work tree had.
	From string
	// Dir is the folder that holds the files now, under the same paths. It is empty after a dry run.
	Dir string
	// Paths are slash-separated and in byte order. One that ends in a slash stands for a whole folder.
	// There are none if nothing had to be kept.
	Paths []string
}

// A Removal is what [BranchRepo.Remove] did, or would do.
type Removal struct {
	// Removed names directories and refs.
	Removed []string
	Trash   Trash
}
