# Writes kinds.rds and two.rda. Run it in this folder with Rscript.
kinds <- data.frame(
  y = c(1.5, NA, 3),
  n = c(1L, NA, 3L),
  g = c("NA", NA, "K\u00f6ln"),
  size = ordered(c("low", "high", NA), c("low", "high")),
  flag = c(TRUE, NA, FALSE),
  day = as.Date(c("2024-01-05", NA, "1969-12-31")),
  time = as.POSIXct(c("2024-01-05 10:30", NA, "2024-07-01 00:00"), tz = "Europe/Berlin"),
  twice = 1:3,
  twice = 4:6,
  check.names = FALSE
)
given <- names(kinds)
kinds$scaled <- scale(1:3)
kinds$nested <- list(1, "a", 1:2)
kinds$matrix <- matrix(1:6, 3, dimnames = list(NULL, c("a", "b")))
kinds$wait <- as.difftime(1:3, units = "days")
names(kinds)[seq_along(given)] <- given
class(kinds) <- c("tbl_df", "tbl", "data.frame")
saveRDS(kinds, "kinds.rds")

first <- data.frame(y = 1, g = "a")
second <- data.frame(y = 2, g = "b")
note <- "not a frame"
save(first, second, note, file = "two.rda")
