package recipes

import (
	"context"
	"database/sql"
	"errors"

	"github.com/spillway/spillway"
)

// QueryValue runs a query for one value through the resource r.
func QueryValue[T any](ctx context.Context, r *spillway.Resource, db *sql.DB, query string, args ...any) (T, error) {
	return spillway.Call(ctx, r, func(ctx context.Context) (value T, err error) {
		err = db.QueryRowContext(ctx, query, args...).Scan(&value)
		if errors.Is(err, sql.ErrNoRows) {
			err = spillway.Expected(err)
		}
		return value, err
	})
}
