module github.com/spillway/spillway/adapter/spillecho5

go 1.26.0

require (
	github.com/labstack/echo/v5 v5.3.1 // newest: v5.4.7
	github.com/spillway/spillway v0.0.0-20261231014114-6dce352bfc0d
)

replace github.com/spillway/spillway => ../..
