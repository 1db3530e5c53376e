package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAURLThatCannotBeUsedKeepsItsSecret(t *testing.T) {
	for _, url := range []string{
		"postgres://me:hunter2@db:port/db", "postgres://me:12/hunter2@db/db", "postgres://me:a@hunter2/b@db/db",
		"postgres://me:hunter2%@db/db", "postgres://db/db?password=hunter2&sslmode=odd", "mysql://me:hunter2@db/db", "password=hunter2",
	} {
		_, err := (&app{}).openDatabase("--store", url)
		require.Error(t, err, url)
		assert.NotContains(t, err.Error(), "hunter2")

		var stderr strings.Builder
		assert.Equal(t, 1, Main([]string{"version", url}, nil, nil, &stderr))
		assert.NotContains(t, stderr.String(), "hunter2")
	}
}

func TestAURLIsRefusedOnlyForItsRealFault(t *testing.T) {
	config, err := parseDatabaseURL("postgres://db:6432/pool?user=me@corp&password=a@b")
	require.NoError(t, err)
	assert.Equal(t, []string{"db", "pool", "me@corp", "a@b"}, []string{config.Host, config.Database, config.User, config.Password})

	for url, cause := range map[string]string{
		"postgres://me:hunter2@db/db?sslmode=verify-full&sslrootcert=/missing/ca.pem": "/missing/ca.pem cannot be read",
		"postgres://me:hunter2@db/db?sslmode=odd":                                     "sslmode",
		"postgres://me:hunter2@db/db?connect_timeout=soon":                            "connect_timeout",
	} {
		_, err := parseDatabaseURL(url)
		require.ErrorContains(t, err, cause)
		assert.NotRegexp(t, "hunter2|password", err.Error())
	}
}
