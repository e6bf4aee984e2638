"""`.tfstages/` as a whole: it joins the records to the local files, and migrates and prunes both."""
